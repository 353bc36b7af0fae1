import asyncio

import pytest
from models import pydantic_model
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, RunContext, Tool, capture_run_messages
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.test import TestModel
from support import SEARCH, calling, find_orders, steered, stubborn

import unloop
from unloop.pydantic_ai import Guard


def search_orders(query: str) -> str:
    return find_orders(query)


def test_a_deferred_call_is_a_wait_and_the_run_goes_on_from_its_messages(client, detector, agent):
    def careful(script):
        tools = [Tool(search_orders, requires_approval=True)]
        output = [str, DeferredToolRequests]
        return Agent(pydantic_model(script), tools=tools, output_type=output, capabilities=[Guard(client)])

    first = asyncio.run(careful(calling(SEARCH)).run("Hello"))
    assert detector.only_run(agent)["waiting"]
    history = ModelMessagesTypeAdapter.validate_json(first.all_messages_json())
    approvals = first.output.build_results(approve_all=True)
    second = asyncio.run(careful(calling()).run(message_history=history, deferred_tool_results=approvals))
    assert second.output == "No orders match."
    assert detector.only_run(agent)["outcome"] == "success"


def test_a_kill_leaves_messages_that_the_conversation_goes_on_from(client, detector, agent):
    support = Agent(pydantic_model(stubborn), tools=[search_orders], capabilities=[Guard(client)])
    with capture_run_messages() as messages, pytest.raises(unloop.Killed):
        asyncio.run(support.run("Hello"))
    again = support.run("Never mind.", message_history=messages, model=pydantic_model(calling()))
    assert asyncio.run(again).output == "Never mind."
    first, second = detector.runs(agent)
    assert (first["task"], second["outcome"]) == (second["task"], "success")


def test_a_tool_that_always_asks_for_a_retry_gets_a_directive(client):
    @unloop.tool(next_action_hint="Tell the user.")
    def picky(ctx: RunContext, query: str) -> str:
        raise ModelRetry("Try other words.")

    seen = []

    def script(context, turn):
        seen.append(context[-1])
        return "Sorry." if steered(context) else [("picky", {"query": "lamp"})]

    support = Agent(pydantic_model(script), tools=[picky], retries=50, capabilities=[Guard(client)])
    assert asyncio.run(support.run("Hello")).output == "Sorry."
    assert seen[1] == "Try other words."


def test_streaming(client, detector, agent):
    async def work():
        async with Agent(TestModel(), tools=[search_orders], capabilities=[Guard(client)]).run_stream("Hi") as result:
            return await result.get_output()

    assert "No orders match." in asyncio.run(work())
    report = detector.only_run(agent)
    assert (report["outcome"], report["counts"]["steps"]) == ("success", 1)
