//! Rows of cells, in columns as wide as they need.

use anstyle::Style;

use crate::text::{self, Text};

pub(super) type Cell = (Style, String);

/// Leaves out the columns that are empty in every row.
pub(super) fn table<const N: usize>(headings: [&str; N], rows: &[[Cell; N]]) -> Text {
    let headings = headings.map(|it| (text::DIM, it.to_owned()));
    let lines = || [&headings].into_iter().chain(rows);
    let is_used = |column: &usize| rows.iter().any(|row| !row[*column].1.is_empty());
    let columns = (0..N).filter(is_used);
    let columns =
        Vec::from_iter(columns.map(|it| (it, text::widest(lines().map(|row| &row[it].1)))));
    let mut text = Text::default();
    for row in lines() {
        let mut gap = 0;
        for (column, width) in &columns {
            let (style, words) = &row[*column];
            if !words.is_empty() {
                text.indent(std::mem::take(&mut gap))
                    .add(*style, words.replace(['\n', '\t'], " "));
            }
            gap += width + 2 - words.chars().count();
        }
        text.end();
    }
    text
}
