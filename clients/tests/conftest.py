import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import pytest
from stage import Fault, Proxy, Stage

# No framework may report to its makers, or look for a newer version.
os.environ |= {
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


@pytest.fixture(scope="session")
def stage(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stage]:
    with closing(Stage(tmp_path_factory.mktemp("gate"))) as stage:
        yield stage


@pytest.fixture(scope="session")
def tight(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stage]:
    """A gate with low caps, and 500 actions."""
    caps = '[caps]\nwait = "2s"\nwaits_per_agent = 1\nruns_per_agent = 1'
    with closing(Stage(tmp_path_factory.mktemp("tight"), caps, 499)) as stage:
        yield stage


@pytest.fixture
def charge() -> str:
    return f"ch_{uuid.uuid4().hex}"


@pytest.fixture
def proxy(stage: Stage) -> Iterator[Callable[..., Proxy]]:
    with ExitStack() as stack:

        def start(*faults: Fault, only: str = "") -> Proxy:
            return stack.enter_context(closing(Proxy(stage.url, *faults, only=only)))

        yield start
