//! Makes the proof for one proposal, and verifies one with nothing but keys.

use std::{fs, path::Path};

use writgate_config::{ROLES, SIGNING_KEY, key_file, public_file, read_keys};
use writgate_core::{
    audit::LinkError,
    batch::AnyId,
    code::Code,
    keys::{Key, Keyring, SignatureError},
    names::BatchId,
    proof::{Proof, ProofError, Proven},
    proposal::SealError,
};
use writgate_problem::{CommandCode, FileResult, Problem};
use writgate_store::{Read, Storage, Store};

pub async fn make(store: &Store, id: AnyId) -> Result<Proof, Problem> {
    let id = match id {
        AnyId::Proposal(id) => id,
        AnyId::Batch(id) => return Err(name_the_steps(store, id).await?),
    };
    let proof = store.scan(move |view| view.proof(id)).await?;
    let proof = proof.ok_or_else(|| not_stored(id.into()))?;
    proof.verify(&store.keys()).map_err(|why| {
        Problem::other(CommandCode::AuditBroken, format!("no proof of {id} can be made: {why}"))
            .help("`writgate audit verify` names the first entry that was changed")
    })?;
    Ok(proof)
}

fn not_stored(id: AnyId) -> Problem {
    Problem::bad_input(Code::NotFound, format!("the store has no proposal or batch {id}"))
        .help("retention may have erased it; `audit export --proposal` has what is left")
}

async fn name_the_steps(store: &Store, id: BatchId) -> Result<Problem, Problem> {
    let batch = store.query(Read::Quick, move |view| view.load_batch(id)).await?;
    let batch = batch.ok_or_else(|| not_stored(id.into()))?;
    let steps = Vec::from_iter(batch.steps().iter().map(|step| step.id().to_string()));
    let message = format!("{id} is a batch, and each of its steps has a proof of its own");
    Ok(Problem::bad_input(Code::NotFound, message)
        .help(format!("ask for each of these:\n{}", steps.join("\n"))))
}

pub fn read(file: &Path) -> Result<Proof, Problem> {
    let text = fs::read_to_string(file).or_cannot("read", file)?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        Problem::bad_input(
            CommandCode::BadProof,
            format!("{} is not a proof: {error}", file.display()),
        )
        .help("it must be what `writgate audit proof` printed")
    })
}

pub fn verify(proof: &Proof, keys: &Keyring) -> Result<Proven, Problem> {
    proof.verify(keys).map_err(|why: ProofError| {
        let problem =
            Problem::other(CommandCode::BadProof, format!("the proof does not verify: {why}"));
        match why {
            ProofError::Proposal(SealError::Signature(SignatureError::UnknownKey { .. }))
            | ProofError::Entry(_, LinkError::Signature(SignatureError::UnknownKey { .. })) => problem
                .help("if the keys were rotated since you got them, ask the operator for today's key files"),
            _ => problem,
        }
    })
}

/// The keys in a folder that the proof needs: both roles' public ones, or the shared one.
pub fn keys_in(folder: &Path, proof: &Proof) -> Result<Keyring, Problem> {
    let (files, help) = match proof.has_shared_key() {
        true => (
            ROLES.map(|_| SIGNING_KEY.into()),
            "it is signed with a shared secret, so only who holds that `signing_key` can verify it",
        ),
        false => (
            ROLES.map(|role| public_file(&key_file(role))),
            "get `gate_key.pub` and `executor_key.pub` from the operator, apart from the proof, and name their folder with --keys",
        ),
    };
    let [gate, executor] = files
        .map(|file| read_keys(&folder.join(file), Key::parse_file).map_err(|it| it.help(help)));
    Ok(Keyring::new(gate?, executor?))
}
