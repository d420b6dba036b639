"""The official `openai` client, which also holds each answer to its own types."""

import json
import unittest

import openai
from servers import Case, Server, user
from tiny_models import TOOLS, write_endless_calls, write_scripted

KEY = "sesame"
ADD = {"type": "function", "function": {"name": "add"}}


def connect(stack, write_model):
    server = stack(Server(write_model, "--context", "1024", environment={"ASSAY_API_KEY": KEY}))
    return stack(
        openai.OpenAI(
            base_url=f"http://127.0.0.1:{server.port}/v1",
            api_key=KEY,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),  # no proxy
            _strict_response_validation=True,
        )
    )


def calls_of(choice):
    calls = [call.function for call in choice.message.tool_calls or []]
    return [(call.name, json.loads(call.arguments)) for call in calls]


class OfficialClient(Case):
    @classmethod
    def setUpClass(cls):
        cls.client = connect(cls.enter_for_class, write_scripted)

    def both_ways(self, client=None, **fields):
        """The choice of a whole answer, and the one that the client puts together from a stream."""
        chats = (client or self.client).chat.completions
        whole = chats.create(model="any", **fields)
        with chats.stream(model="any", stream_options={"include_usage": True}, **fields) as stream:
            streamed = stream.get_final_completion()
        self.assertEqual(streamed.usage.total_tokens, whole.usage.total_tokens)
        return [*whole.choices, *streamed.choices]

    def test_it_chats_and_streams_with_reasoning_apart(self):
        for choice in self.both_ways(messages=user("Well?"), logprobs=True, top_logprobs=2):
            self.assertEqual((choice.message.content, choice.finish_reason), ("Yes, é", "stop"))
            self.assertEqual(choice.message.reasoning_content.strip(), "Hm.")
            self.assertEqual(len(choice.logprobs.content), 6)

    def test_it_calls_a_tool_and_hands_back_the_result(self):
        for choice in self.both_ways(messages=user("@"), tools=TOOLS):
            self.assertEqual(calls_of(choice), [("add", {"a": 1})])
            self.assertEqual((choice.message.content, choice.finish_reason), (None, "tool_calls"))
            result = {
                "role": "tool",
                "tool_call_id": choice.message.tool_calls[0].id,
                "content": "2?",
            }
            for last in self.both_ways(messages=[*user("@"), choice.message, result], tools=TOOLS):
                self.assertEqual((last.message.content, calls_of(last)), ("Yes, é", []))

    def test_a_call_can_be_demanded(self):
        both = [{"type": "function", "function": {"name": "other"}}, *TOOLS]
        for tools, wanted in [(TOOLS, "required"), (both, "required"), (both, ADD)]:
            for choice in self.both_ways(messages=user("Well?"), tools=tools, tool_choice=wanted):
                self.assertEqual(calls_of(choice), [("add", {"a": 1})])

    def test_calls_come_side_by_side_unless_that_is_off(self):
        client = connect(self.enter, write_endless_calls)
        fields = {"messages": user("@"), "tools": TOOLS, "max_tokens": 17}
        for choice in self.both_ways(client, parallel_tool_calls=False, **fields):
            self.assertEqual((len(calls_of(choice)), choice.finish_reason), (1, "tool_calls"))
        (choice,) = client.chat.completions.create(model="any", **fields).choices
        self.assertEqual(
            (calls_of(choice), choice.finish_reason), ([("add", {"a": 1})] * 3, "length")
        )
        self.assertEqual(len({call.id for call in choice.message.tool_calls}), 3)

    def test_it_completes_and_lists_the_model(self):
        answer = self.client.completions.create(model="any", prompt="?", logprobs=1)
        self.assertEqual(answer.choices[0].text, "<think>\nHm.\n</think>\n\nYes, é")
        self.assertEqual([model.id for model in self.client.models.list()], ["tiny"])

    def test_it_raises_its_own_errors(self):
        with self.assertRaises(openai.AuthenticationError):
            self.client.with_options(api_key="other").models.list()
        with self.assertRaises(openai.BadRequestError) as caught:
            self.both_ways(messages=user("?"), logit_bias={"1": 5})
        self.assertEqual(caught.exception.param, "logit_bias")
        with self.assertRaises(openai.BadRequestError) as caught:
            self.both_ways(messages=user("?" * 2000))
        self.assertEqual(caught.exception.code, "context_length_exceeded")


if __name__ == "__main__":
    unittest.main()
