"""The families of models: what each holds, and the named arrays that the library takes for it."""
