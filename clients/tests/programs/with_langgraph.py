import json
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from script import CLAIM, FOLDER, STEP, calls_after, report, shown
from writgate.langgraph import writgate_tools


class Scripted(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **_: Any) -> Any:
        for tool in tools:
            function = convert_to_openai_tool(tool)["function"]
            shown[function["name"]] = [function["description"], function["parameters"]]
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        heard = [str(each.text) for each in messages if isinstance(each, ToolMessage)]
        calls = [
            {"name": name, "args": arguments, "id": f"call_{number}"}
            for number, (name, arguments) in enumerate(calls_after(heard))
        ]
        message = AIMessage("" if calls else json.dumps(heard), tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


with SqliteSaver.from_conn_string(str(FOLDER / "threads.sqlite")) as saver:
    config: RunnableConfig = {"configurable": {"thread_id": "1"}}
    agent = create_agent(Scripted(), writgate_tools(), checkpointer=saver)
    if STEP == "start":
        result = agent.invoke(
            {"messages": [{"role": "user", "content": "Refund it"}]}, config
        )
    elif STEP == "resume":
        result = agent.invoke(None, config)
    else:
        claims = {each.id: CLAIM for each in agent.get_state(config).interrupts}
        result = agent.invoke(Command[Any](resume=claims), config)
    report(
        [each.value for each in result.get("__interrupt__", [])],
        result["messages"][-1].text,
    )
