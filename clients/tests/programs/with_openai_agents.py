import asyncio
import json
from typing import Any

from agents import Agent, FunctionTool, Runner
from agents.testing import (
    ModelCall,
    ModelStep,
    ScriptedModel,
    assistant_message,
    function_call,
)
from script import SAVED, STEP, calls_after, report, shown
from writgate.openai_agents import WritgateTools


def respond(call: ModelCall) -> Any:
    for tool in call.tools:
        assert isinstance(tool, FunctionTool)
        shown[tool.name] = [tool.description, tool.params_json_schema]
    heard = [
        each["output"]
        for each in call.input
        if each.get("type") == "function_call_output"
    ]
    # The SDK refuses an id that comes twice in one run, but not in two.
    calls = [
        function_call(name, arguments, call_id=f"call_{number}")
        for number, (name, arguments) in enumerate(calls_after(heard), len(heard))
    ]
    return calls or [assistant_message(json.dumps(heard))]


async def main() -> None:
    tools = await WritgateTools.load()
    model = ScriptedModel([ModelStep.respond(respond)] * 10)
    agent = Agent(name="Support", model=model, tools=[*tools])
    if STEP == "start":
        result = await Runner.run(agent, "Refund it")
    else:
        state = await tools.resume(agent, SAVED.read_text())
        for item in state.get_interruptions() if STEP == "force" else []:
            state.approve(item)
        result = await Runner.run(agent, state)
    if result.interruptions:
        SAVED.write_text(tools.save(result))
    report(tools.pending(result), result.final_output)


asyncio.run(main())
