//! Finds actions by the words that a model or a person would use for them.

use std::collections::BTreeSet;

use serde_json::Value;
use writgate_api::agents::{Action, ActionKind};

/// Of a longer query, the rest is not read.
const MAX_QUERY_CHARS: usize = 400;
const MAX_WORDS: usize = 16;
/// How much a word counts in an action's name, in its description, and in its params.
const WEIGHTS: [f64; 3] = [3.0, 2.0, 0.5];
/// A word that only begins another, or means the same, counts for this share.
const NEAR: f64 = 0.6;
/// The gain of a read where the query has a verb of reading, and otherwise of a write.
const RIGHT_KIND: f64 = 1.25;
const SHORTEST_BEGINNING: usize = 4;
const FILLERS: [&str; 16] = [
    "a", "an", "and", "by", "for", "from", "i", "in", "is", "it", "my", "of", "on", "or", "the",
    "to",
];
/// APIs use these verbs for one another.
const ALIKE: [&str; 4] = [
    "create add new make open post",
    "update edit change set modify patch replace",
    "delete remove erase",
    READING,
];
const READING: &str = "get read show fetch list view look check";

/// Those that have any of the words, the best fit first. An action's own name finds it alone.
pub(crate) fn search<'a>(mut actions: Vec<Action<'a>>, query: &str) -> Vec<Action<'a>> {
    if let Some(named) = actions.iter().position(|it| it.name.eq_ignore_ascii_case(query.trim())) {
        return vec![actions.swap_remove(named)];
    }
    let asked = stems(&query.chars().take(MAX_QUERY_CHARS).collect::<String>());
    let texts: Vec<_> = actions.iter().map(words_of).collect();
    let mut scores = vec![0.0; actions.len()];
    for word in asked.iter().take(MAX_WORDS) {
        let alike = ALIKE.map(stems).into_iter().find(|group| group.contains(word));
        let alike = alike.unwrap_or_default();
        let best = |parts: &[BTreeSet<String>; 3]| {
            let fits =
                parts.iter().zip(WEIGHTS).map(|(part, weight)| weight * fit(word, &alike, part));
            fits.fold(0.0, f64::max)
        };
        let fits: Vec<f64> = texts.iter().map(best).collect();
        // A word that few actions have says more about which one is meant.
        let holders = fits.iter().filter(|fit| **fit > 0.0).count().max(1);
        let rarity = (1.0 + actions.len() as f64 / holders as f64).ln();
        scores.iter_mut().zip(fits).for_each(|(score, fit)| *score += rarity * fit);
    }
    let wants_read = !asked.is_disjoint(&stems(READING));
    for ((score, action), [name, ..]) in scores.iter_mut().zip(&actions).zip(&texts) {
        // A name with further words is about something narrower than what was asked for.
        *score *= 1.0 + name.intersection(&asked).count() as f64 / name.len().max(1) as f64;
        if (action.kind == ActionKind::Read) == wants_read {
            *score *= RIGHT_KIND;
        }
    }
    let mut found: Vec<_> = scores.into_iter().zip(actions).filter(|(it, _)| *it > 0.0).collect();
    // Of two that fit equally, the one that says less beside it is the plainer reading.
    let length = |action: &Action| action.name.len() + action.description.len();
    found.sort_by(|(a, one), (b, other)| b.total_cmp(a).then(length(one).cmp(&length(other))));
    found.into_iter().map(|(_, action)| action).collect()
}

fn fit(word: &str, alike: &BTreeSet<String>, words: &BTreeSet<String>) -> f64 {
    let begins =
        |short: &str, long: &str| short.len() >= SHORTEST_BEGINNING && long.starts_with(short);
    let is_near =
        |other: &String| alike.contains(other) || begins(word, other) || begins(other, word);
    match words.contains(word) {
        true => 1.0,
        false if words.iter().any(is_near) => NEAR,
        false => 0.0,
    }
}

/// In the order of [`WEIGHTS`].
fn words_of(action: &Action) -> [BTreeSet<String>; 3] {
    let mut details: Vec<_> = action.settings.values().filter_map(Value::as_str).collect();
    collect_texts(&action.params, &mut details);
    [action.name, action.description, &details.join(" ")].map(stems)
}

/// A schema's names, descriptions and choices, without its keywords.
fn collect_texts<'a>(schema: &'a Value, texts: &mut Vec<&'a str>) {
    texts.extend(schema["description"].as_str());
    texts.extend(schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str));
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        texts.push(name);
        collect_texts(inner, texts);
    }
    for inner in ["items", "additionalProperties"].iter().filter_map(|keyword| schema.get(keyword))
    {
        collect_texts(inner, texts);
    }
}

/// `createIssues`, `create_issue` and "creating an issue" give the same.
fn stems(text: &str) -> BTreeSet<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for character in text.chars() {
        if follows_lower && character.is_uppercase() {
            spaced.push(' ');
        }
        follows_lower = character.is_lowercase();
        spaced.extend(character.to_lowercase());
    }
    let words = spaced.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !word.is_empty() && !FILLERS.contains(word)).map(stem).collect()
}

fn stem(word: &str) -> String {
    let without = |word: &'_ str, endings: &[&str]| {
        let stems = endings.iter().filter_map(|ending| word.strip_suffix(ending));
        stems.map(str::len).find(|length| *length >= 3).unwrap_or(word.len())
    };
    let word = match word.ends_with("ss") || word.ends_with("us") {
        true => word,
        false => &word[..without(word, &["ies", "ing", "ed", "s"])],
    };
    word[..without(word, &["e", "y"])].into()
}
