#include "harness/session/python_child.h"

#include <assay/harness.h>
#include <dlfcn.h>

#include "base/embedded.h"
#include "harness/session/solutions.h"
#include "harness/session/worker.h"

extern const embedded_file python_sources[];

const char *assay_harness_python_source(const char *path) {
    return embedded_text(python_sources, path);
}

assay_status assay_harness_python_solutions(const char *path,
                                            void visit(const char *path, void *user), void *user,
                                            assay_error *error) {
    solution_list list = {0};
    assay_status status = solutions_add(&list, path, error);
    for (int i = 0; i < list.count && status == ASSAY_OK; i++)
        visit(list.paths[i], user);
    solutions_free(&list);
    return status;
}

assay_status assay_harness_python_serve(python_answerer *answerer, assay_error *error) {
    return worker_serve(answerer, error);
}

// The loader knows where the library is, whether it is this code or lies beside the command.
assay_status python_child_command(const char *python, const char *arguments[PYTHON_CHILD_ARGUMENTS],
                                  assay_error *error) {
    void *library = dlopen(HARNESS_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    void *function = library ? dlsym(library, "assay_harness_python_serve") : NULL;
    Dl_info found;
    if (!function || !dladdr(function, &found))
        return FAIL(error, ASSAY_ERROR_FILE, "Python code runs on %s: %s", HARNESS_LIBRARY,
                    dlerror());
    const char *const words[PYTHON_CHILD_ARGUMENTS] = {
        python, "-c", assay_harness_python_source("start.py"), found.dli_fname, NULL};
    memcpy((void *)arguments, (const void *)words, sizeof words);
    return ASSAY_OK;
}
