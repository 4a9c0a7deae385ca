//! The guest of every declared handler. `handler build` links it with a small module that holds the
//! handler's program, and that passes each call of a step on to it.

mod abi;
mod expressions;
mod filters;
mod fit;
#[allow(unreachable_pub, reason = "the host compiles it too")]
mod program;
mod reads;
mod requests;
mod scope;
mod steps;
mod tools;
mod values;

use writgate_sdk::{Observation, Plan, Receipt, Result};

mod bindings {
    writgate_sdk::glue::generate!({
        path: ["../../sdk/wit", "wit"],
        world: "writgate:interpreter/interpreter",
        with: { "writgate:host/types@1.1.0": writgate_sdk::host::types },
        runtime_path: "writgate_sdk::glue::rt",
    });
}

struct Interpreter;

impl bindings::Guest for Interpreter {
    fn targets() -> Result<Vec<String>> {
        steps::targets(abi::Call::take()?)
    }

    fn plan() -> Result<Plan> {
        steps::plan(abi::Call::take()?)
    }

    fn apply() -> Result<Receipt> {
        steps::apply(abi::Call::take()?)
    }

    fn observe() -> Result<Observation> {
        steps::observe(abi::Call::take()?)
    }
}

bindings::export!(Interpreter with_types_in bindings);

/// Its result's type differs from handler to handler, so no binding can be generated for it.
#[unsafe(no_mangle)]
extern "C" fn inspect() -> usize {
    let Ok(call) = abi::Call::take() else { std::process::abort() };
    let facts = call.program.facts.as_ref().unwrap_or(&program::Type::Flag);
    abi::result(facts, steps::inspect(call))
}
