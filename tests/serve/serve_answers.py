"""What assay serve answers, and which fields it refuses."""

import json
import math
import random
import subprocess
import unittest

from servers import CHAT, COMMAND, COMPLETIONS, Case, Server, events_of, user
from tiny_models import (
    AWKWARD,
    TOOLS,
    write_counting,
    write_description_reader,
    write_eager_thinker,
    write_foreign_caller,
    write_gemma_caller,
    write_llama_caller,
    write_random,
    write_scripted,
    write_with_bad_token,
    write_with_two_templates,
    write_without_tokenizer,
)


def joined(chunks, key):
    return "".join(chunk["choices"][0]["delta"].get(key) or "" for chunk in chunks)


class Refusals(Case):
    def assert_refused(self, field, path, **fields):
        reply = self.server.ask(path, fields)
        self.assertEqual((reply.status, reply.error["param"]), (400, field), reply.body)
        self.assertEqual(reply.error["type"], "invalid_request_error")
        return reply.error


class Completions(Refusals):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enter_for_class(Server(write_counting, "--context", "64"))

    def complete(self, **fields):
        """The text and why it ended, which a stream must give too."""
        fields = {"prompt": "a"} | fields
        (whole,) = self.server.post(COMPLETIONS, **fields)["choices"]
        parts = [chunk["choices"][0] for chunk in self.server.stream(COMPLETIONS, **fields)]
        self.assertEqual("".join(part["text"] for part in parts), whole["text"])
        reasons = [part["finish_reason"] for part in parts]
        self.assertEqual(reasons, [None] * (len(parts) - 1) + [whole["finish_reason"]])
        return whole["text"], whole["finish_reason"]

    def test_an_answer_ends_at_its_count_a_stop_or_the_context(self):
        self.assertEqual(self.complete(), ("bcdefghijklmnopq", "length"))
        self.assertEqual(self.complete(prompt=[120], max_tokens=3.0), ("yza", "length"))
        self.assertEqual(self.complete(stop="def"), ("bc", "stop"))
        self.assertEqual(self.complete(stop=["", "cdx", "fg"]), ("bcde", "stop"))
        self.assertEqual(self.complete(stop="dex", max_tokens=4), ("bcde", "length"))
        self.assertEqual(self.complete(stop="de", max_tokens=4), ("bc", "stop"))
        self.assertEqual(self.complete(stop_token_ids=[ord("e")]), ("bcd", "stop"))
        for most in [-1, 10**12, 2**64]:
            self.assertEqual(self.complete(prompt="a" * 61, max_tokens=most), ("bcd", "length"))
        error = self.assert_refused("prompt", COMPLETIONS, prompt="a" * 64, stream=True)
        self.assertEqual(error["code"], "context_length_exceeded")

    def test_each_prompt_has_n_choices_and_counts_once(self):
        fields = {"prompt": ["a", "xy"], "n": 2, "max_tokens": 2, "model": "gpt-4"}
        answer = self.server.post(COMPLETIONS, **fields)
        choices = [(choice["index"], choice["text"]) for choice in answer["choices"]]
        self.assertEqual(choices, [(0, "bc"), (1, "bc"), (2, "za"), (3, "za")])
        self.assertEqual((answer["model"], answer["object"]), ("tiny", "text_completion"))
        usage = {"prompt_tokens": 3, "completion_tokens": 8, "total_tokens": 11}
        self.assertLessEqual(usage.items(), answer["usage"].items())
        *chunks, last = self.server.stream(
            COMPLETIONS, **fields, stream_options={"include_usage": True}
        )
        self.assertEqual((last["choices"], last["usage"]), ([], answer["usage"]))
        self.assertEqual([chunk["usage"] for chunk in chunks], [None] * 8)

    def test_a_prefix_is_reused(self):
        answers = [self.server.post(COMPLETIONS, prompt="reused " * 8) for _ in range(2)]
        cached = [answer["usage"]["prompt_tokens_details"]["cached_tokens"] for answer in answers]
        self.assertTrue(cached[0] == 0 and 0 < cached[1] < 56, cached)

    def test_logprobs_are_the_models(self):
        best = math.sqrt(32)  # the norm makes that of a one, and the other logits are 0
        other = -math.log(math.exp(best) + 255)
        answer = self.server.post(COMPLETIONS, prompt="a", max_tokens=2, logprobs=2)
        logprobs = answer["choices"][0]["logprobs"]
        self.assertEqual((logprobs["tokens"], logprobs["text_offset"]), (["b", "c"], [0, 1]))
        self.assertAlmostEqual(logprobs["token_logprobs"][1], best + other, 2)
        first, second = logprobs["top_logprobs"][1].items()
        self.assertEqual(first, ("c", logprobs["token_logprobs"][1]))
        self.assertAlmostEqual(second[1], other, 2)

    def test_offsets_do_not_wait_for_a_stop_string(self):
        answer = self.server.post(COMPLETIONS, prompt="a", logprobs=0, stop=["bcx", "ef"])
        (choice,) = answer["choices"]
        self.assertEqual((choice["text"], choice["logprobs"]["text_offset"]), ("bcd", [*range(5)]))

    def test_what_asks_for_nothing_is_taken(self):
        nulls = dict.fromkeys(["stop", "n", "seed", "logprobs", "temperature", "grammar", "suffix"])
        neutral = {"logit_bias": {}, "best_of": 1.0, "echo": False, "top_k": -1, "user": "me"}
        neutral |= {"top_p": 1, "min_p": 0}  # which leave a greedy model greedy
        self.assertEqual(self.complete(**nulls, **neutral)[0], "bcdefghijklmnopq")
        self.assertEqual(self.complete(max_tokens=9, temperature=9, top_p=0)[0], "bcdefghij")
        self.assertEqual(self.complete(max_tokens=2, temperature=0.01, top_k=50000)[0], "bc")
        marked = b'\xef\xbb\xbf{"prompt": "a"}\r\n'
        self.assertEqual(self.server.ask(COMPLETIONS + "/?api-version=1", marked).status, 200)

    def test_a_field_that_is_unsupported_or_wrong_is_named(self):
        wrong = {
            "logit_bias": [{"1": 5}],
            "echo": [True],
            "guided_json": [{}],
            "messages": [user("a")],
            "temperature": [-1, "0.5"],
            "top_k": [-2, 2**24 + 1],
            "max_tokens": [0, 1.5, True],
            "n": [0, 129, 2**64],
            "seed": [2**63, 2**64 - 1, -(2**64), 1e18, 0.5],
            "stream": ["true"],
            "logprobs": [21],
            "stop": [5, ["a"] * 33, "a" * 1025, "a\0"],
            "prompt": [None, "", [], [256], [-1], [1, "a"], ["a", 1], ["a"] * 129],
        }
        for field, values in wrong.items():
            for value in values:
                with self.subTest(field=field, value=value):
                    fields = {"prompt": "a", field: value}
                    self.assertIn(
                        field, self.assert_refused(field, COMPLETIONS, **fields)["message"]
                    )
        error = self.assert_refused("max_token", COMPLETIONS, prompt="a", max_token=1)
        self.assertIn("did you mean 'max_tokens'", error["message"])

    def test_what_the_template_would_ignore_is_refused(self):
        self.assert_refused("tools", CHAT, messages=user("a"), tools=TOOLS)
        called = {"role": "assistant", "tool_calls": [{"function": {"name": "add"}}]}
        self.assert_refused("messages[1].tool_calls", CHAT, messages=[*user("a"), called])
        self.assert_refused("reasoning_effort", CHAT, messages=user("a"), reasoning_effort="low")

    def test_each_such_refusal_names_the_option_that_lifts_it(self):
        strict = [{"function": {"name": "f", "strict": True}}]
        wanted = {"tools": strict, "reasoning_effort": "low", "logit_bias": {"1": 5}, "grammar": ""}
        options = []
        for name, value in wanted.items():
            error = self.assert_refused(name, CHAT, messages=user("a"), **{name: value})
            options += error["message"].split()[-2:]
        with Server(write_counting, "--context", "64", *options) as server:
            answer = server.post(CHAT, messages=user("a"), max_tokens=2, **wanted)
            self.assertEqual(answer["choices"][0]["message"]["content"], "bc")

    def test_what_could_change_nothing_is_taken(self):
        exact = {"max_tokens": 2, "min_tokens": 2, "ignore_eos": True}
        self.assertEqual(self.complete(**exact, stop=[]), ("bc", "length"))
        for other in [
            {"ignore_eos": False},
            {"stop": "b"},
            {"stop": ["b"]},
            {"stop_token_ids": [1]},
        ]:
            self.assert_refused("min_tokens", COMPLETIONS, prompt="a", **exact | other)
        strict = [{"function": {"name": "f", "strict": True}}]
        self.server.post(CHAT, messages=user("a"), tools=strict, tool_choice="none")

    def test_any_name_means_the_model(self):
        (listed,) = self.server.ask("/v1/models").json["data"]
        self.assertEqual((listed["id"], listed["max_model_len"]), ("tiny", 64))
        self.assertEqual(self.server.ask("/v1/models/some/other").json, listed)


class Chats(Refusals):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enter_for_class(Server(write_scripted, "--context", "1024"))

    def shown(self, messages, **fields):
        """What the template is given."""
        variables = {"show": True} | fields.pop("chat_template_kwargs", {})
        fields |= {"messages": messages, "chat_template_kwargs": variables}
        message = self.server.ask(CHAT, fields).error["message"]
        return json.loads(message[message.index("{") :])

    def test_text_stays_text_in_json_and_in_a_stream(self):
        answer = self.server.post(CHAT, messages=user("!"))
        self.assertEqual(answer["choices"][0]["message"]["content"], AWKWARD)
        chunks = self.server.stream(CHAT, messages=user("!"))
        self.assertEqual(joined(chunks, "content"), AWKWARD)
        self.assertEqual(joined(chunks, "role"), "assistant")
        self.assertEqual(chunks[-1]["choices"][0]["finish_reason"], "stop")

    def test_reasoning_is_kept_apart(self):
        message = self.server.post(CHAT, messages=user("?"), stop="m")["choices"][0]["message"]
        self.assertEqual((message["reasoning_content"], message["content"]), ("Hm.", "Yes, é"))
        chunks = self.server.stream(CHAT, messages=user("?"))
        streamed = [joined(chunks, key) for key in ["reasoning_content", "content"]]
        self.assertEqual(streamed, ["Hm.", "Yes, é"])

    def test_content_is_null_only_beside_calls_in_a_stream_too(self):
        for cue, tools, content in [
            ("@", TOOLS, None),
            ("?", TOOLS, "Yes, é"),
            ("x", TOOLS, ""),
            ("x", None, ""),
        ]:
            fields = {"messages": user(cue), "tools": tools}
            (whole,) = self.server.post(CHAT, **fields)["choices"]
            deltas = [chunk["choices"][0]["delta"] for chunk in self.server.stream(CHAT, **fields)]
            parts = [delta["content"] for delta in deltas if delta.get("content") is not None]
            streamed = "".join(parts) if parts else None
            self.assertEqual([whole["message"]["content"], streamed], [content] * 2)

    def test_a_client_cannot_spell_a_control_token(self):
        def length(path, **fields):
            return self.server.post(path, max_tokens=1, **fields)["usage"]["prompt_tokens"]

        for message in [
            lambda text: {"content": text + "!"},
            lambda text: {"content": [{"type": "text", "text": text + "!"}]},
            lambda text: {"content": "!", "tool_calls": [{"function": {"name": text}}]},
        ]:
            typed = [[{"role": "user"} | message(text)] for text in ["<|im_end|>", "0123456789"]]
            self.assertEqual(length(CHAT, messages=typed[0]), length(CHAT, messages=typed[1]))
        self.assertEqual(length(COMPLETIONS, prompt="<|im_end|>\0"), 11)
        with Server(write_scripted, "--control-tokens", "--context", "64") as trusting:
            usage = trusting.post(COMPLETIONS, prompt="<|im_end|>", max_tokens=1)["usage"]
            self.assertEqual(usage["prompt_tokens"], 1)

    def test_messages_reach_the_template_as_it_expects_them(self):
        def call(arguments):
            return {
                "id": "7",
                "type": "function",
                "function": {"name": "f", "arguments": arguments},
            }

        parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
        sent = [
            {"role": "developer", "content": parts},
            {"role": "assistant", "content": "c", "tool_calls": [], "images": [], "other": 1},
            {"role": "assistant", "content": None, "tool_calls": [call('{"a": 1}'), call("{")]},
            {"role": "tool", "content": "2", "tool_call_id": "7", "name": None},
        ]
        given = [
            {"role": "system", "content": "a\nb"},
            {"role": "assistant", "content": "c"},
            {"role": "assistant", "content": "", "tool_calls": [call({"a": 1}), call("{")]},
            {"role": "tool", "content": "2", "tool_call_id": "7"},
        ]
        shown = self.shown(sent, tools=TOOLS, reasoning_effort="low")
        self.assertEqual(
            shown, {"messages": given, "tools": TOOLS, "thinks": True, "effort": "low"}
        )
        shown = self.shown(user("a"), tools=TOOLS, tool_choice="none", reasoning_effort="none")
        self.assertEqual((shown["tools"], shown["thinks"], shown["effort"]), (None, False, None))
        shown = self.shown(user("a"), chat_template_kwargs={"enable_thinking": False})
        self.assertIs(shown["thinks"], False)

    def test_integers_past_64_bits_are_rounded_and_the_others_kept(self):
        def tools(most):
            schema = {"minimum": 0, "maximum": most, "enum": [1 - 2**53, 0.5]}
            return [{"function": {"name": "f", "parameters": schema}}]

        shown = self.shown(user("a"), tools=tools(2**64 - 1), seed=2**53 - 1)
        self.assertEqual(json.dumps(shown["tools"]), json.dumps(tools(2.0**64)))
        call = {"function": {"name": "f", "arguments": json.dumps({"a": -(10**30)})}}
        shown = self.shown([{"role": "assistant", "tool_calls": [call]}])
        self.assertEqual(
            shown["messages"][0]["tool_calls"][0]["function"]["arguments"], {"a": -1e30}
        )
        self.server.post(CHAT, messages=user("@"), tools=tools(2**63 - 1), seed=2**63 - 1)
        self.assert_refused("seed", CHAT, messages=user("@"), tools=tools(2**63), seed=2**53 + 1)

    def test_half_a_surrogate_pair_is_a_replacement_character(self):
        draw = random.Random(1)
        for _ in range(100):
            text = "".join(draw.choices(["\ud83d", "\ude00", "\\", "ud83d", "\ud7ff"], k=6))
            mended = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            shown = self.shown(user(text), user=draw.choice([1, 2**64]))
            self.assertEqual(shown["messages"], user(mended))

    def test_a_part_that_is_unsupported_or_wrong_is_named(self):
        strict = [{"type": "function", "function": {"name": "f", "strict": True}}]
        for field, fields in [
            ("messages", {"messages": []}),
            ("messages[0]", {"messages": ["Hi"]}),
            ("messages[0].role", {"messages": [{"role": "user\0", "content": ""}]}),
            ("messages[0].content", {"messages": user(None)}),
            ("messages[0].content[0].type", {"messages": user([{"type": "image_url"}])}),
            ("response_format", {"response_format": {"type": "json_object"}}),
            ("tools[0].type", {"tools": [{"type": "custom"}]}),
            ("tools[0].function.name", {"tools": [{"function": {"name": 'a"b'}}]}),
            ("tools[0].function.strict", {"tools": strict}),
            ("tools", {"tools": TOOLS * 300, "n": 128}),
            ("tool_choice", {"tool_choice": "required"}),
            ("tool_choice", {"tools": TOOLS, "tool_choice": {"function": {"name": "other"}}}),
            ("top_logprobs", {"top_logprobs": 2}),
            ("messages", {"messages": user("a" * 1024)}),
        ]:
            with self.subTest(field=field):
                self.assert_refused(field, CHAT, **{"messages": user("!")} | fields)

    def test_the_servers_owner_may_have_a_field_ignored(self):
        strict = [{"type": "function", "function": {"name": "add", "strict": True}}]
        options = ["--context", "1024", "--ignore-field", "strict", "--ignore-field", "grammar"]
        self.server = self.enter(Server(write_scripted, *options))
        answer = self.server.post(CHAT, messages=user("@"), tools=strict, grammar="root ::= 1")
        self.assertEqual(answer["choices"][0]["finish_reason"], "tool_calls")
        self.assert_refused("logit_bias", CHAT, messages=user("@"), logit_bias={"1": 5})

    def test_logprobs_have_each_tokens_bytes(self):
        fields = {"messages": user("?"), "logprobs": True, "top_logprobs": 2}
        entries = self.server.post(CHAT, **fields)["choices"][0]["logprobs"]["content"]
        halves = [(entry["token"], entry["bytes"]) for entry in entries[-2:]]
        self.assertEqual(halves, [("\\xc3", [0xC3]), ("\\xa9", [0xA9])])
        self.assertEqual(entries[0]["top_logprobs"][0]["token"], "<think>")
        streamed = [chunk["choices"][0]["logprobs"] for chunk in self.server.stream(CHAT, **fields)]
        self.assertEqual([entry for part in streamed if part for entry in part["content"]], entries)

    def test_ignore_eos_goes_past_the_end(self):
        answer = self.server.post(
            CHAT, messages=user("!"), ignore_eos=True, max_completion_tokens=5
        )
        self.assertEqual(answer["usage"]["completion_tokens"], 5)


class OtherModels(Refusals):
    def test_a_seed_gives_what_assay_run_does(self):
        with Server(write_random, "--context", "64", "kv=f32") as server:

            def texts(**fields):
                answer = server.post(COMPLETIONS, prompt="ab", temperature=3, **fields)
                return [choice["text"] for choice in answer["choices"]]

            three = texts(seed=7, n=3)
            self.assertEqual((texts(seed=7, n=3), len(set(three))), (three, 3))
            self.assertEqual(len({*texts(), *texts(), *texts(seed=-1), *texts(seed=-1)}), 4)
            command = [COMMAND, "run", f"{server.folder.name}/tiny", "--device", "cpu", "kv=f32"]
            command += ["--raw", "-p", "ab", "-n", "16", "--temp", "3", "--top-k", "0", "-s", "7"]
            ran = subprocess.run(command, input=b"", capture_output=True, check=True)
            self.assertEqual(ran.stdout.decode(), three[0] + "\n")

    def test_each_familys_calls_are_found(self):
        for write_model in [write_scripted, write_llama_caller, write_gemma_caller]:
            with self.subTest(write_model), Server(write_model, "--context", "1024") as server:
                (choice,) = server.post(CHAT, messages=user("@"), tools=TOOLS)["choices"]
                (call,) = [call["function"] for call in choice["message"]["tool_calls"]]
                self.assertEqual((call["name"], json.loads(call["arguments"])), ("add", {"a": 1}))
                self.assertEqual(choice["finish_reason"], "tool_calls")
                self.assertIsNone(choice["message"]["content"])

    def test_a_demanded_call_begins_as_the_template_for_tools_shows_one(self):
        for write_model in [write_eager_thinker, write_with_two_templates]:
            with self.subTest(write_model), Server(write_model, "--context", "1024") as server:
                answer = server.post(CHAT, messages=user("a"), tools=TOOLS, tool_choice="required")
                message = answer["choices"][0]["message"]
                self.assertNotIn("reasoning_content", message)
                self.assertEqual(message["tool_calls"][0]["function"]["arguments"], '{"a": 1}')

    def test_a_tool_needs_no_description(self):
        with Server(write_description_reader, "--context", "1024") as server:
            tools = [
                {"function": {"name": "add"}},
                {"function": {"name": "f", "description": None}},
            ]
            (choice,) = server.post(CHAT, messages=user("@"), tools=tools)["choices"]
            self.assertEqual(choice["finish_reason"], "tool_calls")

    def test_earlier_calls_are_refused_by_a_template_that_shows_only_tools(self):
        self.server = self.enter(Server(write_llama_caller, "--context", "1024"))
        called = {"role": "assistant", "tool_calls": [{"function": {"name": "add"}}]}
        self.assert_refused("messages[0].tool_calls", CHAT, messages=[called], tools=TOOLS)

    def test_tools_are_refused_if_calls_would_come_as_text(self):
        self.server = self.enter(Server(write_foreign_caller, "--context", "1024"))
        error = self.assert_refused("tools", CHAT, messages=user("@"), tools=TOOLS)
        self.assertIn("format", error["message"])

    def test_token_ids_need_no_tokenizer(self):
        self.server = self.enter(Server(write_without_tokenizer, "--context", "64"))
        chunks = self.server.stream(COMPLETIONS, prompt=[97], max_tokens=2, ignore_eos=True)
        self.assertEqual([chunk["choices"][0]["token_ids"] for chunk in chunks], [[98], [99]])
        self.assert_refused("prompt", COMPLETIONS, prompt="a")
        self.assert_refused("stop", COMPLETIONS, prompt=[97], stop="a")
        self.assert_refused("messages", CHAT, messages=user("a"))

    def test_a_request_that_fails_says_so_and_harms_no_other(self):
        with Server(write_with_bad_token, "--context", "64") as server:
            reply = server.ask(COMPLETIONS, {"prompt": "n"})
            self.assertEqual((reply.status, reply.error["type"]), (500, "server_error"))
            *chunks, last = events_of(server.ask(COMPLETIONS, {"prompt": "n", "stream": True}).body)
            self.assertEqual("".join(chunk["choices"][0]["text"] for chunk in chunks), "opq")
            self.assertEqual(last["error"], reply.error)
            self.assertIn(reply.error["message"], server.log())
            self.assertEqual(server.post(COMPLETIONS, prompt="r")["choices"][0]["text"][0], "s")


if __name__ == "__main__":
    unittest.main()
