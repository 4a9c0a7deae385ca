//! What a search looks through, and what it looks for.

use writgate_core::proposal::Proposal;

const MAX_WORDS_CHARS: usize = 400;
const MAX_ID_CHARS: usize = 64;

/// What the column `words` holds. Ids come first, so that no long text pushes them out.
pub(crate) fn words_of(proposal: &Proposal) -> String {
    let (intent, request) = (proposal.intent(), &proposal.record().request);
    let undone = intent.undoes.as_ref().map(|undoing| undoing.proposal.to_string());
    let ids = found_ids(proposal).map(Into::into).chain(undone);
    let verified = proposal.intent().agent.actor().map(|actor| actor.name.to_owned());
    let claims = verified.into_iter().chain(request.actor.iter().chain(&request.session).cloned());
    // One that was denied before it was planned has only its params to be known by.
    let about = match &intent.plan {
        Some(plan) => vec![plan.summary.clone()],
        None => intent.params.values().filter_map(|it| Some(it.as_str()?.into())).collect(),
    };
    let parts =
        ids.chain(claims).chain(intent.targets()).chain(about).chain([request.reason.clone()]);
    let text = String::from_iter(parts.map(|part| part + "\n"));
    // PostgreSQL's text cannot hold NUL.
    searchable(text.chars().filter(|c| *c != '\0').take(MAX_WORDS_CHARS))
}

/// The short texts that a write's read-back showed beyond its plan, such as a refund's own id.
pub(crate) fn found_ids(proposal: &Proposal) -> impl Iterator<Item = &str> {
    let expected = proposal.intent().plan.as_ref().map(|plan| &plan.expect);
    let observed = proposal.observed().into_iter().flatten();
    let further = observed.filter(move |(name, _)| {
        expected.is_some_and(|all| all.iter().all(|it| it.name != **name))
    });
    further
        .filter_map(|(_, value)| value.as_str())
        .filter(|text| text.len() <= MAX_ID_CHARS)
        .take(3)
}

/// Without commas, so that `1500` finds `$1,500.00`.
fn searchable(text: impl Iterator<Item = char>) -> String {
    text.filter(|character| *character != ',').flat_map(char::to_lowercase).collect()
}

/// Words that must all be found. What stands in double quotes must be found whole.
pub(super) struct Search(Vec<(String, bool)>);

impl Search {
    pub(super) fn of(text: &str) -> Self {
        let mut terms = Vec::new();
        for (index, part) in searchable(text.chars()).split(['"', '“', '”']).enumerate() {
            match index % 2 {
                0 => terms.extend(part.split_whitespace().map(|word| (word.into(), false))),
                _ => {
                    terms.extend(Some((part.trim().to_owned(), true)).filter(|it| !it.0.is_empty()))
                }
            }
        }
        Self(terms)
    }

    /// `names` are those of the agent and the action.
    pub(super) fn finds(&self, words: &str, names: [&str; 2]) -> bool {
        self.0.iter().all(|(term, is_whole)| {
            let is_found = if *is_whole { stands_whole(term, words) } else { words.contains(term) };
            // Version 1 stored a target without its connection.
            let is_bare_target = |(_, id)| words.lines().any(|line| line == id);
            is_found
                || names.iter().any(|name| name.eq_ignore_ascii_case(term))
                || term.split_once('/').is_some_and(is_bare_target)
        })
    }
}

/// A dot or a dash between letters does not end a word, so `example.com` is not whole in `www.example.com`.
fn stands_whole(term: &str, text: &str) -> bool {
    fn goes_on(mut beyond: impl Iterator<Item = char>) -> bool {
        let is_letter = |it: char| it.is_alphanumeric() || it == '_';
        beyond.next().is_some_and(|it| {
            is_letter(it) || ".-@".contains(it) && beyond.next().is_some_and(is_letter)
        })
    }
    text.match_indices(term).any(|(at, _)| {
        !goes_on(text[..at].chars().rev()) && !goes_on(text[at + term.len()..].chars())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_term_is_found_only_whole() {
        let words = "pay/ch_1234\nrefund $1500.00 of www.example.com.\n";
        for (search, is_found) in [
            ("ch_123 REFUND", true),
            ("\"ch_123\"", false),
            ("“pay/ch_1234” 1,500", true),
            ("\"example.com\"", false),
            ("\"www.example.com\"", true),
            ("\"refund of\"", false),
            ("old-bot \"", true),
        ] {
            assert_eq!(Search::of(search).finds(words, ["old-bot", "a"]), is_found, "{search}");
        }
        assert!(Search::of("pay/ch_1").finds("ch_1\n", ["", ""]));
    }
}
