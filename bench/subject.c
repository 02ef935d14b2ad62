#include "subject.h"

#include "machine.h"
#include "support/program.h"
#include "workloads.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Names are words with one space between them. */
static int length_of(const char *name) {
    return (int)strcspn(name, " ");
}

static const char *next_name(const char *name) {
    name += length_of(name);
    return name + (*name == ' ');
}

/* The place of the first word of `name` among `names`, or -1. */
static int32_t find_name(const char *names, const char *name) {
    for (int32_t place = 0; *names; names = next_name(names), ++place)
        if (length_of(names) == length_of(name) && strncmp(names, name, length_of(name)) == 0)
            return place;
    return -1;
}

static file_path bundled_system_for(const char *path, const char *type_map) {
    static const char *const systems[] = {"water", "copper", NULL};
    for (const char *const *system = systems; *system; ++system) {
        file_path folder = data_path(*system);
        char *names = read_type_names(folder.text);
        bool fits = *names != 0;
        for (const char *name = names; *name; name = next_name(name))
            fits &= find_name(type_map, name) >= 0;
        free(names);
        if (fits) return folder;
    }
    die("no system in %s has the types of %s (%s); name one with --system", data_path("").text,
        path, *type_map ? type_map : "they have no names");
}

/* Returns the model's number for a type of the system. */
static int32_t model_type(int32_t type, const char *names, const char *folder,
                          const envmat_potential_info *info) {
    const bool by_name = *names && *info->type_map;
    for (int32_t k = 0; k < type; ++k)
        names = next_name(names);
    if (by_name && !*names) die("%s/type_map.raw has no name for type %d", folder, type);
    if (by_name) type = find_name(info->type_map, names);
    if (type < 0)
        die("%s has atoms of %.*s, but the model's types are %s", folder, length_of(names), names,
            info->type_map);
    if (type >= info->ntypes)
        die("%s has atoms of type %d, but the model's last is %d", folder, type, info->ntypes - 1);
    return type;
}

/* Lists the model's types that occur, and makes the atoms count in that list. */
static void map_types(subject *s, const char *folder, const envmat_potential_info *info) {
    frames *f = &s->frames;
    char *names = read_type_names(folder);
    if (!*names || !*info->type_map)
        fprintf(stderr, "taking the types by number, since %s has no names for them\n",
                *names ? "the model" : folder);
    int32_t *places = allocate(info->ntypes, sizeof *places);
    memset(places, 0, info->ntypes * sizeof *places);
    for (int32_t *type = f->atype; type < f->atype + f->natoms; ++type)
        if (*type >= 0) places[ *type = model_type(*type, names, folder, info)] = 1;
    s->types = allocate(info->ntypes, sizeof *s->types);
    f->ntypes = 0;
    for (int32_t type = 0; type < info->ntypes; ++type)
        if (places[type]) s->types[places[type] = f->ntypes++] = type;
    for (int32_t *type = f->atype; type < f->atype + f->natoms; ++type)
        if (*type >= 0) *type = places[*type];
    free(places);
    free(names);
}

subject open_subject(const options *o) {
    envmat_error error;
    subject s = {0};
    file_path bundled = data_path("copper/model.envmat"), system = data_path("copper");
    double start = omp_get_wtime();
    must(envmat_model_load(o->model ? o->model : bundled.text, &s.model, &error), &error);
    s.read_seconds = omp_get_wtime() - start;

    envmat_potential_params params = {
        .struct_size = sizeof params, .model = s.model, .backend = ENVMAT_BACKEND_REFERENCE};
    envmat_potential_info info = {.struct_size = sizeof info};
    must(envmat_potential_create(&params, &s.reference, &error), &error);
    must(envmat_potential_get_info(s.reference, &info, &error), &error);
    s.rcut = info.rcut;

    if (o->model && !o->system) system = bundled_system_for(o->model, info.type_map);
    const char *folder = o->model && o->system ? o->system : system.text;
    name_system(s.name, folder);
    s.frames = read_system(folder);
    map_types(&s, folder, &info);
    envmat_plan_destroy(s.reference);
    params.types = s.types;
    params.ntypes = s.frames.ntypes;
    must(envmat_potential_create(&params, &s.reference, &error), &error);
    return s;
}

void close_subject(subject *s) {
    envmat_plan_destroy(s->reference);
    envmat_model_destroy(s->model);
    free_frames(&s->frames);
    free(s->types);
}
