"""The options of assay run that shape a prompt or an answer. $ASSAY_COMMAND is assay."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from counting_model import write_model

COMMAND = os.environ["ASSAY_COMMAND"]


class Pipes(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder, self.model = Path(folder.name), "."
        write_model(self.folder, "{{ messages | map(attribute='content') | join }}")

    def run_model(self, *options, typed=""):
        command = [COMMAND, "run", self.model, "--device", "cpu", "-t", "1", *options]
        return subprocess.run(command, cwd=self.folder, input=typed, capture_output=True, text=True)

    def answer(self, *options, typed=""):
        done = self.run_model(*options, typed=typed)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def assert_refused(self, cause, *options, typed=""):
        done = self.run_model(*options, typed=typed)
        self.assertEqual(done.returncode, 2)
        self.assertIn(cause, done.stderr)
        return done.stdout

    def write(self, name, text):
        (self.folder / name).write_bytes(text.encode())
        return name

    def test_an_answer_ends_before_the_first_stop(self):
        self.assertEqual(self.answer("--prompt", "a", "--stop", "def", "-r", "xy"), "bc\n")
        self.assertEqual(self.answer("-p", "a", "--stop", "cdx", "--stop", "def"), "bc\n")
        self.assertEqual(self.answer("-p", "a", "--stop", "dex", "-n", "4"), "bcde\n")
        self.assertEqual(self.answer("-p", "a", "--stop", "b", "--temp", "0", "-n", "-1"), "\n")

    def test_a_template_may_be_replaced_and_given_variables(self):
        source = "\ufeff{# messages #}\r\n{{ 'j' if enable_thinking else last or tools[0] }}\r\n"
        options = ["-p", "a", "-n", "1", "--chat-template", self.write("own.jinja", source)]
        self.assertEqual(self.answer(*options, "--think"), "k\n")
        self.assertEqual(self.answer(*options, "--think=off", "--variables", '{"last":"p"}'), "q\n")
        self.assertEqual(self.answer(*options, "--tools", self.write("tools", '["t"]')), "u\n")
        self.write("own.jinja", "{# messages #}\n{% include 'x' %}")
        self.assert_refused("line 2: the tag 'include'", *options)
        self.write("own.jinja", "{{ .Prompt }}")
        self.assert_refused("no chat template in Jinja", *options)
        self.assertIn("no switch for thinking", self.run_model(*options[:4], "--think").stderr)

    def test_sampling_is_as_the_files_say(self):
        options = ["-p", "a", "-n", "20"]
        greedy = self.answer(*options)
        self.write("generation_config.json", '{"temperature": 90, "top_k": 0}')
        self.assertEqual(self.answer(*options), greedy)
        self.write("generation_config.json", '{"do_sample": true, "temperature": 2, "top_k": 9}')
        drawn = self.answer(*options, "--seed", "1")
        self.assertNotEqual(drawn, greedy)
        for narrowing in [["--temp", "0"], ["--top-k", "1"], ["--min-p", "0.5"]]:
            self.assertEqual(self.answer(*options, *narrowing), greedy)
        subprocess.run([COMMAND, "quantize", ".", "m.gguf", "f32"], cwd=self.folder, check=True)
        self.model = "m.gguf"
        self.assertEqual(self.answer(*options, "--seed", "1"), drawn)
        self.model = "."
        self.write("generation_config.json", '{"do_sample": true, "top_p": 2}')
        self.assert_refused("generation_config.json: top_p must be a number", *options)

    def test_penalties_keep_a_text_from_looping(self):
        self.assertEqual(self.answer("-p", "a", "-n", "27")[-3:], "ab\n")
        for penalty in ["--presence-penalty", "--frequency-penalty"]:
            self.assertEqual(self.answer("-p", "a", "-n", "27", penalty, "9")[-3:], "a\0\n")

    def test_earlier_messages_come_from_a_file(self):
        earlier = self.write("earlier", '[{"role": "user", "content": "m"}]')
        self.assertEqual(self.answer("--messages", earlier, "-n", "2"), "no\n")
        self.assert_refused("earlier must be a JSON array", "--messages", self.write(earlier, "{}"))

    def test_a_piped_chat_goes_on_past_a_turn_that_does_not_fit(self):
        turns = "aaaaaa\nkkkkkk\n/clear\n" + '"""\nk\n\nk\n"""\n' + "/bye\nx\n"
        options = ["--chat", "-c", "10", "-n", "2"]
        self.assertEqual(self.assert_refused("1 of the turns", *options, typed=turns), "bc\nlm\n")
        self.assert_refused('that """ began', *options, typed='"""a\nb\n')


if __name__ == "__main__":
    unittest.main()
