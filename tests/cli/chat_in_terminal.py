"""assay run in a pseudo-terminal, with a model whose answers are known. $ASSAY_COMMAND is assay."""

import ctypes.util
import fcntl
import os
import re
import select
import subprocess
import sys
import tempfile
import termios
import unittest
from pathlib import Path

from counting_model import write_model

COMMAND = os.environ["ASSAY_COMMAND"]
PASTE = "\x1b[200~{}\x1b[201~"
# The template refuses every turn that has a ?, and so shows the whole conversation in its message.
TEMPLATE = """
{%- if '?' in messages[-1].content %}
{{- raise_exception(messages | map(attribute='content') | list | tojson ~ enable_thinking) }}
{%- endif %}{{ messages | map(attribute='content') | join }}"""


class Chat:
    def __init__(self, folder, *options, **variables):
        self.terminal, other = os.openpty()
        self.settings = termios.tcgetattr(other)
        self.process = subprocess.Popen(
            [COMMAND, "run", "-m", folder, "--device", "cpu", "-t", "1", *options],
            stdin=other,
            stdout=other,
            stderr=other,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull} | variables,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        self.other, self.seen = other, b""

    def expect(self, pattern):
        """Returns the first group, and forgets all up to the match's end."""
        while not (found := re.search(pattern.encode(), self.seen)):
            ready, _, _ = select.select([self.terminal], [], [], 20)
            assert ready, f"{pattern} did not come after {self.seen[-300:]}"
            self.seen += os.read(self.terminal, 65536)
        self.seen = self.seen[found.end() :]
        return found[1].decode() if found.groups() else None

    def type(self, keys):
        """At the next prompt, once the editor has the terminal."""
        self.expect(r"\x1b\[\?2004h[>.] ")
        while termios.tcgetattr(self.other)[3] & termios.ICANON:
            select.select([], [], [], 0.01)
        os.write(self.terminal, keys.encode())

    def shown(self, keys="?\r"):
        self.type(keys)
        return self.expect(r"line 3: (.*)\. That turn is left out")


class Terminal(unittest.TestCase):
    def start(self, *options, has_libedit=True):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        write_model(Path(folder.name), TEMPLATE)
        for name in [] if has_libedit else ["libedit.so.0", "libedit.so.2"]:
            Path(folder.name, name).write_text("not a library")
        chat = Chat(folder.name, *options, LD_LIBRARY_PATH=folder.name)
        self.addCleanup(chat.process.wait)
        self.addCleanup(chat.process.kill)
        return chat

    def test_a_chat_remembers_until_it_is_cleared(self):
        chat = self.start("--system", "S", "-n", "3")
        chat.type("a\r")
        self.assertEqual(chat.shown(), '["S", "a", "bcd", "?"]')
        chat.type("/clear\r")
        chat.type("/set nothink\r")
        chat.type("/claer\r")
        chat.expect("forget the conversation")
        self.assertEqual(chat.shown(), '["S", "?"]False')
        chat.type("/bye\r")
        self.assertEqual(chat.process.wait(30), 0)
        self.assertEqual(termios.tcgetattr(chat.other), chat.settings)

    def test_lines_are_edited_and_recalled(self):
        chat = self.start()
        self.assertEqual(chat.shown("é界x\x7f?\x01>\r"), '[">é界?"]')
        self.assertEqual(chat.shown("\x1b[A!\r"), '[">é界?!"]')
        chat.type("dropped\x03")
        self.assertEqual(chat.shown(), '["?"]')
        chat.type("\x04")
        self.assertEqual(chat.process.wait(30), 0)

    def test_several_lines_are_one_turn(self):
        chat = self.start()
        pasted = PASTE.format("/bye\r\n\tb\rc\n\nd")
        self.assertEqual(chat.shown(pasted + "?\r"), r'["/bye\n\tb\nc\n\nd?"]')
        self.assertEqual(chat.shown("a\x1b\r?\r"), r'["a\n?"]')
        chat.type('"""a\r')
        chat.type("\r")
        self.assertEqual(chat.shown('?"""\r'), r'["a\n\n?"]')

    def test_ctrl_c_stops_the_answer_and_keeps_the_chat(self):
        chat = self.start("-n", "-1", "-c", "60000")
        chat.type("a\r")
        chat.expect("bcdef")
        os.write(chat.terminal, b"\x03")
        self.assertLess(int(chat.expect(r"(\d+) written")), 59000)
        chat.type("?\r")
        chat.expect(r'line 3: \["a", "bcdef')

    def test_a_turn_that_does_not_fit_is_left_out(self):
        chat = self.start("-c", "20", "-n", "1")
        chat.type("a" * 21 + "\r")
        chat.expect("has 21 tokens, but the context holds 20")
        chat.type("k\r")
        self.assertEqual(chat.shown(), '["k", "l", "?"]')

    @unittest.skipIf(sys.platform == "darwin", "it has another name there")
    def test_a_chat_needs_no_libedit(self):
        chat = self.start("-n", "3", has_libedit=False)
        chat.expect(r"(?s)cannot be edited without libedit.*> ")
        os.write(chat.terminal, b"a\n")
        chat.expect(r"(?s)bcd.*> ")
        os.write(chat.terminal, b"\x04")
        self.assertEqual(chat.process.wait(30), 0)


if __name__ == "__main__":
    if not ctypes.util.find_library("edit"):
        sys.exit(77)
    unittest.main(failfast=True)
