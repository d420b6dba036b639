"""The options of assay run that shape a prompt or an answer. $ASSAY_COMMAND is assay."""

import json
import os
import re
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

    def test_the_headers_of_channels_are_not_shown(self):
        names = ["<|channel|>", "analysis", "<|message|>", "Hm", "<|end|>", "<|start|>"]
        names += ["<|return|>", "<|call|>"]
        described = json.loads((self.folder / "tokenizer.json").read_text())
        vocab = described["model"]["vocab"]
        vocab |= {name: vocab.pop(letter) for letter, name in zip("bcdefghi", names, strict=True)}
        described["added_tokens"] = [
            {"id": vocab[name], "content": name, "special": True} for name in names if "|" in name
        ]
        self.write("tokenizer.json", json.dumps(described))
        self.assertEqual(self.answer("-p", "a"), "<think>\nHm\n</think>\n")
        self.assertEqual(self.answer("-p", "a", "--raw"), "analysisHm\n")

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

    def heard(self, typed):
        """The turns of a chat, from a template that refuses each and quotes it."""
        write_model(self.folder, "{{ raise_exception(messages[-1].content | tojson) }}")
        said = self.run_model("--chat", typed=typed).stderr
        return [json.loads(turn) for turn in re.findall(r"line 1: (.*)\. That turn", said)]

    def test_quotes_within_a_quoted_turn_are_kept(self):
        quotes = '"' * 3
        bodies = ["def f():\n    QDoc.Q\n    pass", "QDoc.Q", " QDoc\n more.Q", " Q\n Doc.\n Q"]
        bodies += ["what is Q for?"]
        turns = {f"Q\n{body}\nQ": body for body in bodies}
        turns |= {"Qa\nQbQ\ncQ ": "a\nQbQ\nc", "QaQ": "a", "QaQ b": "QaQ b", "Q\nb\nQ ": "b"}
        heard = self.heard("\n".join(turns).replace("Q", quotes))
        self.assertEqual(heard, [each.replace("Q", quotes) for each in turns.values()])

    def test_other_commands_do_not_reach_the_model(self):
        for command in ["/set system foo", "/show info", "/load a", "/SET think now"]:
            said = self.assert_refused("forget the conversation", "--chat", typed=command)
            self.assertEqual(said, "")
        texts = ["/etc/hosts is what?", "/settings are where?"]
        self.assertEqual(self.heard("\n".join(texts)), texts)

    def test_set_nothink_says_if_there_is_no_switch(self):
        for template in ["{{ messages }}{# thinking #}", "{{ raise_exception(messages) }}"]:
            write_model(self.folder, template)
            self.assertIn("no switch for", self.run_model("--chat", typed="/set nothink").stderr)
        write_model(self.folder, "{{ messages }}{{ enable_thinking }}")
        self.assertEqual(self.run_model("--chat", typed="/set nothink").stderr, "")

    def test_a_stop_may_have_escapes(self):
        self.assertEqual(self.answer("-p", "a", "-n", "5", "-r", r"\x64e", "-r", "\\"), "bc\n")
        self.assertEqual(self.answer("-p", "a", "-n", "3", "-r", r"\c", "-r", r"\\x63"), "bcd\n")
        self.assert_refused("zero byte", "-p", "a", "--stop", r"a\x00")
        tokenizer = json.loads((self.folder / "tokenizer.json").read_text())
        vocab, newline = tokenizer["model"]["vocab"], chr(256 + ord("\n"))
        vocab["d"], vocab[newline] = vocab[newline], vocab["d"]
        self.write("tokenizer.json", json.dumps(tokenizer))
        self.assertEqual(self.answer("-p", "a", "-n", "4"), "bc\ne\n")
        self.assertEqual(self.answer("-p", "a", "-n", "4", "--stop", r"\n"), "bc\n")

    def test_a_template_may_come_in_json(self):
        options = ["-p", "a", "-n", "1", "--chat-template", "own.json"]
        self.write("own.json", '\ufeff{"chat_template": "{# messages #}j", "n": 1%s}' % ("0" * 30))
        self.assertEqual(self.answer(*options), "k\n")
        named = [{"name": n, "template": "{# messages #}" + n} for n in ["tool_use", "default"]]
        self.write("own.json", json.dumps({"chat_template": named}))
        self.assertEqual(self.answer(*options), "u\n")
        self.assertEqual(self.answer(*options, "--tools", self.write("tools", "[1]")), "f\n")
        self.write("own.json", '{"chat_template": "{{ messages }}",}')
        self.assert_refused("own.json is not valid JSON", *options)
        self.assert_refused("no chat_template", *options[:-1], self.write("o", '{"messages": 1}'))

    def test_tools_that_the_template_leaves_out_are_warned_of(self):
        options = ["--chat", "-n", "1", "--tools", self.write("tools", '["t"]')]
        self.assertEqual(self.run_model(*options, typed="a\nb").stderr.count("the tools"), 1)
        write_model(self.folder, "{{ tools }}{{ messages[0].content }}")
        self.assertNotIn("warning", self.run_model(*options, typed="a").stderr)

    def test_json_may_have_what_javascript_reads(self):
        write_model(self.folder, "{{ messages[0].content }}{{ 'j' if tools[0] > 2**62 }}")
        options = ["-n", "1", "--tools", self.write("tools", json.dumps([2**64 - 1]))]
        options += ["--messages", self.write("m", '[{"role": "user", "content": "\\ud83d"}]')]
        self.assertEqual(self.answer(*options), "k\n")

    def test_slips_are_named(self):
        for options, cause in [
            (["--no-think"], "--think=false"),
            (["--think", "false"], "--think=false"),
            (["-ngl", "99"], "--device"),
            (["--jinja"], "leave it out"),
            (["-no-cnv"], "--raw"),
        ]:
            self.assert_refused(cause, *options)
        for role in ["User", "assistant"]:
            self.write("earlier", json.dumps([{"role": role, "content": "m"}]))
            self.assert_refused(f"ends with the role '{role}'", "--messages", "earlier")
        (self.folder / "latin").write_bytes(b'[\n"messages \xe9"]')
        for option in ["--chat-template", "--messages", "--tools"]:
            said = self.run_model("-p", "a", option, "latin").stderr
            self.assertRegex(said, r"\A[^\n]*latin: line 2: it is not valid UTF-8\n\Z")
        self.write("generation_config.json", '{"do_sample": "true"}')
        self.assert_refused("do_sample must be true or false", "-p", "a")

    def test_minus_one_is_the_usual_number_of_threads(self):
        command = [COMMAND, "run", self.folder, "--device", "cpu", "-t", "-1", "-p", "a", "-n", "1"]
        self.assertEqual(subprocess.run(command, input=b"", capture_output=True).stdout, b"b\n")


if __name__ == "__main__":
    unittest.main()
