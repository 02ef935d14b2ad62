"""DPA-3: layers that pass messages between atoms, their edges and their angles."""
