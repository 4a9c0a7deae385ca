//! Cuts a read action's answer down to its bounds, so that one long item does not fail the rest.
//!
//! Invariant: every cut is named, and only free text is shortened. A text with a format or a pattern
//! would become a wrong value, so it is left out whole, with its list's item if it is required.

use serde_json::Value;
use writgate_core::value::Fields;

use crate::{Record, Shape, TextBounds, typing::Strictness};

/// A field that is cut in more items than this is named once, as `issues[*].body`.
const MAX_PLACES_NAMED: usize = 10;
/// What a value counts as, beside its text.
const BYTES_PER_VALUE: usize = 16;
/// However full the answer is, a text this short is kept.
const SHORT_TEXT_BYTES: usize = 4096;

impl Record {
    /// Cuts what a guest gave to the bounds, and to about `max_bytes` in all. Maps are still lists
    /// of pairs. Gives the paths of what was cut, or `None` if what cannot be cut is too large.
    ///
    /// Whatever else is outside its bounds stays, for [`Self::check_facts`] to refuse.
    pub fn cut(&self, facts: &mut Fields, max_bytes: usize) -> Option<Vec<String>> {
        let mut cutting = Cutting { bytes_left: max_bytes, path: Vec::new(), cuts: Vec::new() };
        (cutting.record(self, facts) != Err(Unfit::TooLarge)).then(|| names(&cutting.cuts))
    }
}

/// Why a value that cannot be shortened must go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unfit {
    OverItsBound,
    TooLarge,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    Item(usize),
}

struct Cutting<'a> {
    bytes_left: usize,
    path: Vec<Step<'a>>,
    cuts: Vec<Vec<Step<'a>>>,
}

impl<'a> Cutting<'a> {
    fn note_cut(&mut self) {
        self.cuts.push(self.path.clone());
    }

    fn spend(&mut self, bytes: usize) {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
    }

    /// Forgets what was cut inside a value that does not fit, since that value goes.
    fn value(&mut self, shape: &'a Shape, value: &mut Value) -> Result<(), Unfit> {
        let (cuts, bytes_left) = (self.cuts.len(), self.bytes_left);
        self.spend(BYTES_PER_VALUE);
        let fitted = match (shape, value) {
            (Shape::Text(bounds), Value::String(text)) => self.text(bounds, text),
            (Shape::Record(record), Value::Object(fields)) => self.record(record, fields),
            (Shape::List { item, max_items }, Value::Array(items)) => {
                self.items(items, *max_items, |this, place, each| {
                    this.path.push(Step::Item(place));
                    let fitted = this.value(item, each);
                    this.path.pop();
                    fitted
                });
                Ok(())
            }
            // A key is the target's text, so only the map is named.
            (Shape::Map(map), Value::Array(pairs)) => {
                self.items(pairs, map.max_items, |this, _, pair| {
                    let Some([Value::String(key), value]) =
                        pair.as_array_mut().map(|it| &mut it[..])
                    else {
                        return Ok(());
                    };
                    this.whole_text(&map.key, key)?;
                    this.value(&map.value, value)
                });
                Ok(())
            }
            _ => Ok(()),
        };
        if fitted.is_err() {
            self.cuts.truncate(cuts);
            self.bytes_left = bytes_left;
        }
        fitted
    }

    fn record(&mut self, record: &'a Record, fields: &mut Fields) -> Result<(), Unfit> {
        let mut worst = None;
        for field in &record.fields {
            let Some(value) = fields.get_mut(&field.name) else { continue };
            self.path.push(Step::Field(&field.name));
            self.spend(field.name.len());
            match self.value(&field.shape, value) {
                Err(_) if field.optional => {
                    fields.shift_remove(&field.name);
                    self.note_cut();
                }
                fitted => worst = worst.max(fitted.err()),
            }
            self.path.pop();
        }
        worst.map_or(Ok(()), Err)
    }

    fn items(
        &mut self,
        items: &mut Vec<Value>,
        max_items: usize,
        fit: impl Fn(&mut Self, usize, &mut Value) -> Result<(), Unfit>,
    ) {
        let (given, first_cut, mut kept) = (items.len(), self.cuts.len(), 0);
        items.retain_mut(|item| {
            let stays = kept < max_items && self.bytes_left > 0 && fit(self, kept, item).is_ok();
            kept += usize::from(stays);
            stays
        });
        if kept < given {
            self.cuts.insert(first_cut, self.path.clone());
        }
    }

    fn text(&mut self, bounds: &TextBounds, text: &mut String) -> Result<(), Unfit> {
        if !bounds.is_free() {
            return self.whole_text(bounds, text);
        }
        let after = |chars| text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at);
        let room = text.floor_char_boundary(self.bytes_left.max(SHORT_TEXT_BYTES));
        let end = after(bounds.max_length).min(room.max(after(bounds.min_length)));
        if end < text.len() {
            text.truncate(end);
            // Else the answer would hold on to the memory of all that was cut off.
            text.shrink_to_fit();
            self.note_cut();
        }
        self.spend(end);
        Ok(())
    }

    fn whole_text(&mut self, bounds: &TextBounds, text: &str) -> Result<(), Unfit> {
        if text.len() > self.bytes_left.max(SHORT_TEXT_BYTES) {
            return Err(Unfit::TooLarge);
        }
        // Its normal form may be shorter. A text that is none of its choices is wrong, not long.
        let is_over = bounds.one_of.is_none()
            && text.chars().count() > bounds.max_length
            && bounds
                .admit(text, &Fields::new(), Strictness::Exact)
                .is_err_and(|fault| fault.is_too_long());
        if is_over {
            return Err(Unfit::OverItsBound);
        }
        self.spend(text.len());
        Ok(())
    }
}

fn names(cuts: &[Vec<Step<'_>>]) -> Vec<String> {
    let mut fields: Vec<(String, Vec<String>)> = Vec::new();
    for path in cuts {
        let (field, place) = (name(path, |_| "*".into()), name(path, |place| place.to_string()));
        match fields.iter_mut().find(|(known, _)| *known == field) {
            Some((_, places)) if places.len() > MAX_PLACES_NAMED || places.contains(&place) => {}
            Some((_, places)) => places.push(place),
            None => fields.push((field, vec![place])),
        }
    }
    let named = |(field, places): (String, Vec<String>)| match places.len() > MAX_PLACES_NAMED {
        true => vec![field],
        false => places,
    };
    fields.into_iter().flat_map(named).collect()
}

fn name(path: &[Step<'_>], spell_place: fn(usize) -> String) -> String {
    let steps = path.iter().map(|step| match step {
        Step::Field(name) => format!(".{name}"),
        Step::Item(place) => format!("[{}]", spell_place(*place)),
    });
    steps.collect::<String>().trim_start_matches('.').into()
}
