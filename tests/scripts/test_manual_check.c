// scripts/check_manual.py finds each kind of fault that it is there for.
#include "support/command.h"

static const char readme[] = "# Top\n"
                             "[good](docs/listed.md#a-c_api-call), [here](#top)\n"
                             "[moved](docs/gone.md), [renamed](docs/listed.md#old)\n"
                             "```c\n#include <stdio.h>\nint f(void) { return missing; }\n```\n"
                             "```c\n#include <stdio.h>\n"
                             "int main(void) { puts(\"2\"); } // prints: 1\n```\n"
                             "```c\n#include <stdio.h>\n"
                             "int main(void) { puts(\"1\"); } // prints: 1\n```\n";

TEST(each_fault_is_named_and_nothing_else) {
    temporary_write_text(*state, "README.md", readme);
    run_passing("mkdir docs && echo '## A `C_API` call!' >docs/listed.md && touch docs/lost.md && "
                "echo '[index](docs/listed.md)' >>README.md && printf '!<arch>\\n' >libassay.a");
    outcome checked = run_shell("\"$PROJECT/scripts/check_manual.py\" . cc 2>faults");
    assert_int_equal(checked.status, 1);
    assert_string_equal(run_passing("grep '^README' faults"),
                        "README.md has no link to docs/lost.md\n"
                        "README.md: the link to docs/gone.md names no file\n"
                        "README.md: the link to docs/listed.md#old names no heading\n"
                        "README.md:4: this C does not compile:\n"
                        "README.md:8: this C exits with 0, and prints:\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_fault_is_named_and_nothing_else)};
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
