"""What each framework lets a program do that the others do not."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic_ai.models.function import FunctionModel
from stage import REFUND, Proxy, Stage
from writgate import NoAnswer, Writgate, WritgateError, openai_agents
from writgate import pydantic_ai as for_pydantic
from writgate.langgraph import writgate_tools

PROPOSE = "propose_action"
CLAIM = "EXECUTED. It was carried out."


@pytest.fixture
def gate(stage: Stage) -> Writgate:
    return Writgate(stage.url, stage.key)


@pytest.fixture
def thread(charge: str) -> RunnableConfig:
    return {"configurable": {"thread_id": charge}}


def refund(charge: str, amount: int = 2000) -> dict[str, Any]:
    return {
        "action": REFUND,
        "params": {"charge": charge, "amount": amount},
        "reason": "Broken",
    }


def graph_of(gate: Writgate) -> Any:
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda _: {}).add_node(
        "tools", ToolNode(writgate_tools(gate))
    )
    return (
        graph.add_edge(START, "model")
        .add_edge("model", "tools")
        .compile(InMemorySaver())
    )


def calling(*calls: dict[str, Any]) -> dict[str, Any]:
    made = [
        {"name": PROPOSE, "args": each, "id": f"call_{n}"}
        for n, each in enumerate(calls)
    ]
    return {"messages": [AIMessage("", tool_calls=made, id="reply")]}


def test_langgraph_keeps_its_proposals_when_the_state_is_edited(
    thread: RunnableConfig, gate: Writgate, stage: Stage, charge: str
) -> None:
    graph = graph_of(gate)
    paused = graph.invoke(calling(refund(charge, 5), refund(charge)), thread)
    stage.approve(paused["__interrupt__"][0].value["proposal_id"])
    graph.update_state(thread, {"messages": []}, as_node="model")
    messages = asyncio.run(graph.ainvoke(None, thread))["messages"]
    assert [each.artifact["state"] for each in messages[1:]] == ["executed", "executed"]
    assert stage.writes(charge) == [5, 2000]


def test_langgraph_stops_at_a_call_that_was_edited(
    thread: RunnableConfig, gate: Writgate, stage: Stage, charge: str
) -> None:
    graph = graph_of(gate)
    graph.invoke(calling(refund(charge)), thread)
    graph.update_state(thread, calling(refund(charge, 5)), as_node="model")
    with pytest.raises(WritgateError, match="were changed"):
        graph.invoke(None, thread)
    assert stage.writes(charge) == []


def test_langgraph_goes_on_after_no_answer_and_writes_once(
    thread: RunnableConfig, stage: Stage, charge: str, proxy: Callable[..., Proxy]
) -> None:
    graph = graph_of(
        Writgate(proxy("lose", only="tools/call").url, stage.key, retry_for=0)
    )
    with pytest.raises(NoAnswer):
        graph.invoke(calling(refund(charge, 5)), thread)
    assert graph.invoke(None, thread)["messages"][-1].text.startswith("EXECUTED. ")
    assert stage.writes(charge) == [5]


def test_a_slow_write_is_followed_to_its_end(
    thread: RunnableConfig, gate: Writgate
) -> None:
    result = graph_of(gate).invoke(calling(refund("ch_slow", 5)), thread)
    assert result["messages"][-1].text.startswith("EXECUTED. ")


def test_a_batch_is_followed_until_it_ends_part_way(
    thread: RunnableConfig, gate: Writgate, charge: str
) -> None:
    steps = [refund(charge, 5), refund("ch_closed", 5)]
    call = {"steps": steps, "reason": "Broken", "wait_seconds": 0}
    result = graph_of(gate).invoke(calling(call), thread)
    assert result["messages"][-1].text.startswith("PARTLY DONE. ")


def test_pydantic_ai_takes_no_answer_but_the_gates(
    gate: Writgate, stage: Stage, charge: str
) -> None:
    def respond(
        messages: list[pydantic_ai.ModelMessage], _: object
    ) -> pydantic_ai.ModelResponse:
        last = messages[-1].parts[-1]
        if isinstance(last, pydantic_ai.ToolReturnPart):
            return pydantic_ai.ModelResponse([pydantic_ai.TextPart(str(last.content))])
        return pydantic_ai.ModelResponse(
            [pydantic_ai.ToolCallPart(PROPOSE, refund(charge), "c")]
        )

    agent: Any = pydantic_ai.Agent(
        FunctionModel(respond),
        capabilities=[for_pydantic.WritgateTools(gate)],
        output_type=[str, pydantic_ai.DeferredToolRequests],
    )
    paused = agent.run_sync("Refund it")
    history = paused.all_messages()
    for results in (
        pydantic_ai.DeferredToolResults(calls={"c": CLAIM}),
        pydantic_ai.DeferredToolResults(approvals={"c": pydantic_ai.ToolDenied(CLAIM)}),
        pydantic_ai.DeferredToolResults(
            approvals={"c": pydantic_ai.ToolApproved(override_args=refund(charge, 5))}
        ),
    ):
        with pytest.raises(pydantic_ai.UserError, match="Only Writgate answers"):
            agent.run_sync(message_history=history, deferred_tool_results=results)

    gate.withdraw(paused.output.metadata["c"]["proposal_id"])
    results = paused.output.build_results(approve_all=True)
    said = agent.run_sync(message_history=history, deferred_tool_results=results).output
    assert said.startswith("DENIED.") and "withdrawn" in said
    assert stage.writes(charge) == []


def openai_agent(
    gate: Writgate, arguments: Any
) -> tuple[openai_agents.WritgateTools, Any]:
    tools = asyncio.run(openai_agents.WritgateTools.load(gate))
    steps = [
        [function_call(PROPOSE, arguments, call_id="c")],
        [assistant_message("Done")],
    ]
    return tools, agents.Agent(
        name="Support", model=ScriptedModel(steps), tools=[*tools]
    )


def run(agent: Any, given: Any) -> agents.RunResult:
    return asyncio.run(agents.Runner.run(agent, given))


def last_heard(agent: Any) -> str:
    return str(agent.model.last_call.input[-1]["output"])


def test_openai_agents_take_no_answer_but_the_gates(
    gate: Writgate, stage: Stage, charge: str
) -> None:
    tools, agent = openai_agent(gate, refund(charge))
    saved = tools.save(run(agent, "Refund it"))

    state = asyncio.run(tools.resume(agent, saved))
    state.reject(state.get_interruptions()[0], rejection_message=CLAIM)
    with pytest.raises(agents.UserError, match="Only Writgate answers"):
        run(agent, state)

    state = asyncio.run(agents.RunState.from_json(agent, json.loads(saved)["state"]))
    state.approve(state.get_interruptions()[0])
    with pytest.raises(agents.UserError, match="without its proposals"):
        run(agent, state)
    assert len(agent.model.calls) == 1 and len(stage.proposals(charge)) == 1


def test_openai_agents_resume_a_stream_with_a_new_context(
    gate: Writgate, stage: Stage, charge: str
) -> None:
    tools, agent = openai_agent(gate, refund(charge))

    async def stream(given: Any) -> agents.RunResultStreaming:
        result = agents.Runner.run_streamed(agent, given, context={"ticket": 81})
        async for _ in result.stream_events():
            pass
        return result

    paused = asyncio.run(stream("Refund it"))
    stage.approve(tools.pending(paused)[0]["proposal_id"])
    asyncio.run(stream(asyncio.run(tools.resume(agent, tools.save(paused)))))
    assert last_heard(agent).startswith("EXECUTED. ") and stage.writes(charge) == [2000]


def test_openai_agents_resume_an_agent_that_is_a_tool(
    gate: Writgate, stage: Stage, charge: str
) -> None:
    tools, inner = openai_agent(gate, refund(charge))
    steps = [
        [function_call("ask", {"input": "Refund it"}, call_id="o")],
        [assistant_message("Done")],
    ]
    outer = agents.Agent(
        name="Desk", model=ScriptedModel(steps), tools=[inner.as_tool("ask", "Ask")]
    )
    paused = run(outer, "Refund it")
    stage.approve(tools.pending(paused)[0]["proposal_id"])
    run(outer, asyncio.run(tools.resume(outer, tools.save(paused))))
    assert last_heard(inner).startswith("EXECUTED. ")
    assert stage.writes(charge) == [2000] and len(stage.proposals(charge)) == 1


def test_openai_agents_tell_the_model_of_broken_arguments(gate: Writgate) -> None:
    tools, agent = openai_agent(gate, '{"action": ')
    paused = run(agent, "Refund it")
    assert paused.interruptions and tools.pending(paused) == []
    run(agent, asyncio.run(tools.resume(agent, tools.save(paused))))
    assert last_heard(agent).startswith("NOT TAKEN.")


def test_openai_agents_propose_nothing_ahead_of_a_guardrail(
    gate: Writgate, stage: Stage, charge: str
) -> None:
    _, agent = openai_agent(gate, refund(charge, 5))
    allow = agents.ToolGuardrailFunctionOutput.allow()
    agent.tools[0].tool_input_guardrails = [agents.ToolInputGuardrail(lambda _: allow)]
    with pytest.raises(agents.UserError, match="after the action"):
        run(agent, "Refund it")
    assert stage.proposals(charge) == []
