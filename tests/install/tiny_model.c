// Leaves a tiny model and its tokenizer in the folder that is named, which must be within $TMPDIR.
#include <stdio.h>

#include "support/tiny_models.h"
#include "support/tiny_tokenizers.h"

int main(int argc, char **argv) {
    test_path folder = tiny_model("qwen2", (tiny_style){.vocab = 266});
    write_tokenizer(folder.string, tiny_byte_level(), NULL,
                    "{'eos_token': '<|im_end|>', 'chat_template': '<|im_start|> <|im_end|>'}");
    return argc != 2 || rename(folder.string, argv[1]) != 0;
}
