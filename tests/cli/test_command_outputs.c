// No output replaces an input, another output, or a file of another kind.
#include <stdlib.h>

#include "base/sizes.h"
#include "support/kernel_files.h"
#include "support/tensor_files.h"
#include "support/tiny_models.h"
#include "support/tiny_tokenizers.h"

#define CHECK "assay check copy rows=1 dim=4 --device cpu "
#define RUN_MODEL "assay run model --device cpu --threads 1 "

typedef struct slip {
    const char *line, *cause;
} slip;

// Each is refused before there is a table, and leaves every file in kept/ as it was.
static void assert_harmless(const slip *slips, int count) {
#define LISTING "find kept -print -type f -exec cksum {} + | sort"
    run_passing(LISTING " >listing");
    for (int i = 0; i < count; i++) {
        text line = {0};
        text_add(&line, "(cd kept && %s) >table", slips[i].line);
        run_refused(text_string(&line), 2, slips[i].cause);
        text_free(&line);
        run_passing("test ! -s table && " LISTING " | cmp - listing");
    }
}

static int make_files(void **state) {
    test_path model = tiny_model("qwen2", (tiny_style){.vocab = 266});
    write_tokenizer(model.string, tiny_byte_level(), NULL, "{'chat_template': '[INST]'}");
    setenv("MODEL", model.string, 1);
    setenv("GGUF", tiny_model("gemma3", (tiny_style){.gguf = true}).string, 1);
    if (kernel_files_setup(state))
        return -1;
    run_passing("mkdir kept && cp -R $MODEL kept/model && cd kept && echo hello >notes.txt && "
                "echo 'a,b' >data.csv && echo '<!DOCTYPE html><title>Mine</title>' >page.html && "
                "cp $GGUF model.gguf && ln model.gguf linked.gguf && " CHECK
                "--json old.json --csv old.csv --dump dumped && ln -s dumped/x.npy soft.npy && "
                "ln dumped/x.npy hard.npy && ln -s new.json dangling && ln -s loop loop");
    write_file("kept/a.wgsl", COPY_FILE);
    write_file("kept/b.wgsl", COPY_FILE);
    fixture theirs = make_npy(NPY_HEADER("<f4", "(1, 64)"), (float[64]){0}, 64 * sizeof(float));
    temporary_write(*state, "kept/x.npy", theirs.data, theirs.bytes);
    return 0;
}

TEST(a_file_of_another_kind_is_kept) {
    static const slip slips[] = {
        {"assay bench --json a.wgsl b.wgsl", "a.wgsl exists already and is not a results file"},
        {"assay check --json new.wgsl b.wgsl", "new.wgsl names a kernel file"},
        {CHECK "--json model/config.json", "is not a results file in JSON"},
        {CHECK "--json old.csv", "is not a results file in JSON"},
        {CHECK "--csv old.json", "is not a results file in CSV"},
        {CHECK "--csv data.csv", "is not a results file in CSV"},
        {CHECK "--json soft.npy", "is not a results file"},
        {CHECK "--json /dev/stdin <notes.txt", "is not a results file"},
        {CHECK "--dump .", "./x.npy exists already and is not from an earlier dump"},
        {CHECK "--dump notes.txt", "cannot create the folder notes.txt"},
        {"assay bench --model model --json model/tokenizer.json", "is not a results file"},
        {RUN_MODEL "-p a --logits model/model.safetensors", "is not a .npy file"},
        {RUN_MODEL "--logits notes.txt <notes.txt", "is not a .npy file"},
        {"assay quantize model model/model.safetensors q8_0", "is not a GGUF file"},
        {"assay report old.json -o page.html", "is not a report"},
        {"assay new copy a.wgsl", "a.wgsl exists already"},
    };
    assert_harmless(slips, COUNT_OF(slips));
}

TEST(an_input_is_kept_under_any_name) {
    static const slip slips[] = {
        {"assay bench a.wgsl --json a.wgsl", "a.wgsl is an input, so --json may not replace it"},
        {"assay check a.wgsl --csv ../kept/./a.wgsl", "is the same file as the input a.wgsl"},
        {"assay check a.wgsl --json /dev/fd/3 3<a.wgsl", "the same file as the input a.wgsl"},
        {"assay check a.wgsl --json - >>a.wgsl", "the same file as the input a.wgsl"},
        {CHECK "--input x=dumped/x.npy --dump dumped", "dumped/x.npy is an input"},
        {CHECK "--input x=soft.npy --dump dumped/", "the same file as the input soft.npy"},
        {CHECK "--input x=hard.npy --dump dumped", "the same file as the input hard.npy"},
        {CHECK "--input x=dumped/out.got.npy --dump dumped", "out.got.npy is an input"},
        {RUN_MODEL "-f notes.txt --logits notes.txt", "notes.txt is an input"},
        {"assay run model.gguf -p a --logits linked.gguf", "the same file as the input"},
        {"assay bench --model model.gguf --csv model.gguf", "model.gguf is an input"},
        {"assay quantize model.gguf linked.gguf q8_0", "the same file as the input model.gguf"},
        {"assay report old.json -o old.json", "old.json is an input"},
    };
    assert_harmless(slips, COUNT_OF(slips));
}

TEST(what_a_kernel_file_pulls_in_is_kept) {
    if (!has_device("webgpu"))
        skip();
    write_file("kept/fed.wgsl", "//@ in x f32[4] file(dumped/x.npy)\n//@ out y f32[4]\n//@ grid 4\n"
                                "//@ reference copy\n" COPY_KERNEL);
    write_file("kept/fixed.wgsl", "//@ in x f32[4] zeros\n//@ out out f32[4]\n//@ grid 4\n"
                                  "//@ reference npy dumped/out.expected.npy\n" COPY_KERNEL);
    write_file("kept/lines.assay",
               COPY_HEAD "//@ source b.wgsl\n//@ reference python empty.py:f\n");
    write_file("kept/empty.py", "");
    static const slip slips[] = {
        {"assay check fed.wgsl --dump dumped", "dumped/x.npy is an input"},
        {"assay check fixed.wgsl --dump dumped", "dumped/out.expected.npy is an input"},
        {"assay check lines.assay --json b.wgsl", "b.wgsl exists already"},
        {"assay check lines.assay --json empty.py", "empty.py is an input"},
    };
    assert_harmless(slips, COUNT_OF(slips));
}

TEST(two_outputs_cannot_have_one_file) {
    static const slip slips[] = {
        {CHECK "--json new --csv ./dumped/../new", "--json and --csv cannot both write"},
        {CHECK "--json new.json --csv dangling", "--json and --csv cannot both write"},
        {CHECK "--json - --csv /dev/fd/1", "--json and --csv cannot both write"},
        {CHECK "--json new --dump new/", "--json and --dump cannot both write"},
        {CHECK "--json model/x.npy --dump model", "--json and --dump cannot both write"},
        {CHECK "--json loop", "cannot write loop"},
        {CHECK "--json new/", "cannot write new/"},
    };
    assert_harmless(slips, COUNT_OF(slips));
}

TEST(an_earlier_output_or_an_empty_file_is_replaced) {
    run_passing("cp -R kept/model model && : >r.json && : >r.csv && : >r.html && : >l.npy");
    for (int round = 0; round < 2; round++) {
        run_passing("assay check copy rows=1,2 dim=4 --device cpu --json r.json --csv r.csv "
                    "--dump d && assay report r.json -o r.html && test -s d/2/x.npy");
        run_passing(RUN_MODEL "--raw -p a --logits model/l.npy && assay quantize $GGUF "
                              "model/m.gguf q8_0");
    }
    run_passing(CHECK "--seed 71 --json r.json && grep -q '\"seed\": 71' r.json");
    run_passing(CHECK "--json /dev/null --csv /dev/null");
    run_passing("echo log >log && " CHECK "--json /dev/fd/3 3>>log && head -1 log | grep -q log");
}

TEST(a_link_to_a_new_file_is_followed) {
    run_passing("mkdir -p far/away && ln -s away/second far/first && ln -s r.json far/away/second "
                "&& " CHECK "--json far/first && test -L far/first -a -L far/away/second && "
                "grep -q schema far/away/r.json");
    run_refused("ln -s nowhere/r.json lost && " CHECK "--json lost", 2, "cannot write lost");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_of_another_kind_is_kept),
        cmocka_unit_test(an_input_is_kept_under_any_name),
        cmocka_unit_test(what_a_kernel_file_pulls_in_is_kept),
        cmocka_unit_test(two_outputs_cannot_have_one_file),
        cmocka_unit_test(an_earlier_output_or_an_empty_file_is_replaced),
        cmocka_unit_test(a_link_to_a_new_file_is_followed),
    };
    return cmocka_run_group_tests(tests, make_files, kernel_files_teardown);
}
