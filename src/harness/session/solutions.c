#include "harness/session/solutions.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "base/sizes.h"
#include "runtime/language.h"

static assay_status append(solution_list *self, const char *path, assay_error *error) {
    char **paths = (char **)array_grow((void *)self->paths, self->count, sizeof *paths);
    if (!paths)
        return FAIL_NO_MEMORY(error);
    self->paths = paths;
    paths[self->count] = strdup(path);
    return paths[self->count++] ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

// A folder may also have a definition, results and settings in JSON.
static bool is_json_solution(const char *path) {
    static const char key[] = "\"entry_point\"";
    mapped_file file;
    if (!path_has_ending(path, ".json") || file_map(path, &file, NULL) != ASSAY_OK)
        return false;
    bool has_key = file.data && memmem(file.data, file.bytes, key, strlen(key));
    file_unmap(&file);
    return has_key;
}

// A problem's own folder has these beside its solutions.
static bool is_python_solution(const char *path) {
    static const char *const others[] = {"reference.py", "task.py", "utils.py", "eval.py",
                                         "__init__.py"};
    for (int i = 0; i < COUNT_OF(others); i++)
        if (strcmp(strrchr(path, '/') + 1, others[i]) == 0)
            return false;
    return path_has_ending(path, ".py");
}

static assay_status add_entries(solution_list *self, const char *folder, struct dirent **entries,
                                int count, bool is_solution(const char *), assay_error *error) {
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s%s", folder, path_has_ending(folder, "/") ? "" : "/",
                 entries[i]->d_name);
        if (*entries[i]->d_name != '.' && is_solution(path))
            TRY(append(self, path, error));
    }
    return ASSAY_OK;
}

// Where there are solutions in JSON, the Python files are their sources.
static assay_status add_folder(solution_list *self, const char *folder, assay_error *error) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort), before = self->count;
    if (count < 0)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot read %s: %s", folder, strerror(errno));
    assay_status status = add_entries(self, folder, entries, count, is_json_solution, error);
    if (status == ASSAY_OK && self->count == before)
        status = add_entries(self, folder, entries, count, is_python_solution, error);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    if (status == ASSAY_OK && self->count == before)
        return REFUSE(error, "%s has no solution: no .py file, and no .json with an entry_point",
                      folder);
    return status;
}

assay_status solutions_add(solution_list *self, const char *path, assay_error *error) {
    if (file_is_folder(path))
        return add_folder(self, path, error);
    if (!path_has_ending(path, ".py") && !path_has_ending(path, ".json"))
        return REFUSE(error, "%s is no solution: those are .py and .json files, or folders of them",
                      path);
    mapped_file file;
    TRY(file_map(path, &file, error));
    file_unmap(&file);
    return append(self, path, error);
}

void solutions_free(solution_list *self) {
    for (int i = 0; i < self->count; i++)
        free(self->paths[i]);
    free((void *)self->paths);
    *self = (solution_list){0};
}
