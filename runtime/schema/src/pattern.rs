//! A regular expression that must match a whole value, in time linear in that value.

use std::{convert::Infallible, str::FromStr};

use regex::{Regex, RegexBuilder};
use regex_syntax::ast::{self, Ast, ClassPerlKind, ClassSetItem, LiteralKind};

const MAX_SOURCE_BYTES: usize = 1000;
const MAX_COMPILED_BYTES: usize = 4 << 20;

/// A regular expression that must match the whole value.
///
/// `\d` and `\w` mean ASCII, as they do in JSON Schema.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{source}")]
pub struct Pattern {
    pub source: String,
    whole: Regex,
    portable: bool,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadPattern {
    #[error("the pattern is empty")]
    Empty,
    #[error("the pattern is longer than the limit of {MAX_SOURCE_BYTES} bytes")]
    TooLong,
    #[error("the pattern compiles to more than the limit of {MAX_COMPILED_BYTES} bytes")]
    TooLarge,
    #[error("the pattern is not valid: {0}")]
    Syntax(String),
}

impl FromStr for Pattern {
    type Err = BadPattern;

    fn from_str(source: &str) -> Result<Self, BadPattern> {
        if source.is_empty() {
            return Err(BadPattern::Empty);
        }
        if source.len() > MAX_SOURCE_BYTES {
            return Err(BadPattern::TooLong);
        }
        // Parsed alone first, so that `a)|(b` cannot close the group that anchors it.
        let tree = ast::parse::Parser::new()
            .parse(source)
            .map_err(|error| BadPattern::Syntax(error.kind().to_string()))?;
        regex_syntax::hir::translate::Translator::new()
            .translate(source, &tree)
            .map_err(|error| BadPattern::Syntax(error.kind().to_string()))?;
        let Ok(survey) =
            ast::visit(&tree, DialectCheck { source, portable: true, ascii_classes: Vec::new() });

        let mut ascii = source.to_owned();
        for (span, class) in survey.ascii_classes.into_iter().rev() {
            ascii.replace_range(span.start.offset..span.end.offset, class);
        }
        let whole = RegexBuilder::new(&format!(r"\A(?:{ascii})\z"))
            .size_limit(MAX_COMPILED_BYTES)
            .build()
            .map_err(|error| match error {
                regex::Error::CompiledTooBig(_) => BadPattern::TooLarge,
                _ => BadPattern::Syntax("it ends in a comment or is nested too deeply".into()),
            })?;
        Ok(Self { source: source.into(), whole, portable: survey.portable })
    }
}

writgate_core::serde_as_text!(Pattern);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.whole.is_match(text)
    }

    /// The pattern for JSON Schema, unless other regex dialects would refuse or misread it.
    pub(super) fn portable(&self) -> Option<String> {
        self.portable.then(|| format!("^(?:{})$", self.source))
    }

    /// The expression that is matched, anchors included.
    pub(super) fn compiled_source(&self) -> &str {
        self.whole.as_str()
    }
}

/// Finds what reads differently here than in JSON Schema's dialect, ECMA-262.
struct DialectCheck<'a> {
    source: &'a str,
    portable: bool,
    /// In the order in which they stand in the source.
    ascii_classes: Vec<(ast::Span, &'static str)>,
}

impl DialectCheck<'_> {
    fn perl_class(&mut self, class: &ast::ClassPerl) {
        let ascii = match (&class.kind, class.negated) {
            (ClassPerlKind::Digit, false) => "[0-9]",
            (ClassPerlKind::Digit, true) => "[^0-9]",
            (ClassPerlKind::Word, false) => "[0-9A-Za-z_]",
            (ClassPerlKind::Word, true) => "[^0-9A-Za-z_]",
            (ClassPerlKind::Space, _) => return,
        };
        self.ascii_classes.push((class.span, ascii));
    }

    fn literal(&mut self, literal: &ast::Literal, in_class: bool) {
        let c = literal.c;
        self.portable &= match literal.kind {
            LiteralKind::Verbatim => c != ']' && (in_class || c != '}') && c.len_utf16() == 1,
            LiteralKind::Meta => r"\.+*?()|[]{}^$".contains(c) || in_class && c == '-',
            LiteralKind::Superfluous => c == '/',
            LiteralKind::Special(_) => matches!(c, '\t' | '\n' | '\r'),
            LiteralKind::HexFixed(ast::HexLiteralKind::X) => true,
            _ => false,
        };
    }
}

impl ast::Visitor for DialectCheck<'_> {
    type Output = Self;
    type Err = Infallible;

    fn finish(self) -> Result<Self, Infallible> {
        Ok(self)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        use ast::AssertionKind::{EndLine, StartLine};
        match node {
            Ast::ClassPerl(class) => self.perl_class(class),
            Ast::Literal(literal) => self.literal(literal, false),
            Ast::Flags(_) | Ast::ClassUnicode(_) => self.portable = false,
            Ast::Assertion(place) => self.portable &= matches!(place.kind, StartLine | EndLine),
            Ast::Repetition(outer) => {
                let operator = &self.source[outer.op.span.start.offset..outer.op.span.end.offset];
                self.portable &= !operator.contains(char::is_whitespace)
                    && !matches!(*outer.ast, Ast::Repetition(_) | Ast::Assertion(_));
            }
            Ast::Group(group) => {
                self.portable &= match &group.kind {
                    ast::GroupKind::CaptureIndex(_) => true,
                    ast::GroupKind::CaptureName { .. } => false,
                    ast::GroupKind::NonCapturing(flags) => flags.items.is_empty(),
                };
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        match item {
            ClassSetItem::Perl(class) => self.perl_class(class),
            ClassSetItem::Literal(literal) => self.literal(literal, true),
            ClassSetItem::Range(range) => {
                self.literal(&range.start, true);
                self.literal(&range.end, true);
            }
            ClassSetItem::Union(_) => {}
            _ => self.portable = false,
        }
        Ok(())
    }

    fn visit_class_set_binary_op_pre(
        &mut self,
        _: &ast::ClassSetBinaryOp,
    ) -> Result<(), Infallible> {
        self.portable = false;
        Ok(())
    }
}
