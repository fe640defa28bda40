//! Charts of the rate against the numeric settings that a sweep varied.

use super::evidence::Rows;
use crate::analysis::{labels, ranking};
use crate::record::Case;
use crate::report::document::{Axis, Block, Chart, Curves};
use crate::settings::{ReadSettings, Readahead, Settings};
use crate::units::{grouped, size_text};

/// A numeric setting.
#[derive(Clone, Copy)]
pub struct Dimension {
    name: &'static str,
    pub value: fn(&Settings) -> Option<u64>,
    /// Makes cases that differ only in this setting equal.
    clear: fn(&mut Settings),
    text: fn(u64) -> String,
}

/// The dimension of a field that the given kinds of case have.
macro_rules! dimension {
    ($name:literal, $field:ident of $($kind:ident)|+, $text:ident) => {
        Dimension {
            name: $name,
            value: |settings| match settings {
                $(Settings::$kind(own) => Some(own.$field.into()),)+
                _ => None,
            },
            clear: |settings| match settings {
                $(Settings::$kind(own) => own.$field = 1,)+
                _ => {}
            },
            text: $text,
        }
    };
}

const READAHEAD: Dimension = Dimension {
    name: "readahead",
    value: |settings| settings.readahead().bytes(),
    clear: |settings| *settings = settings.clone().with_readahead(Readahead::NONE),
    text: size_text,
};
const BLOCK_SIZE: Dimension = dimension!("block size", block_size of Read | Write, size_text);
/// A depth that seqscan chose is a result, not a place on the axis.
pub const DEPTH: Dimension =
    Dimension { value: |settings| (ANY_DEPTH.value)(&settings.asked()).filter(|&depth| depth > 0), ..ANY_DEPTH };
const ANY_DEPTH: Dimension = dimension!("depth", depth of Read | Write, grouped);
pub const RUN_LENGTH: Dimension = dimension!("run length", run_length of Read | Write, grouped);
const THREADS: Dimension = dimension!("threads", threads of Read, grouped);
const PREFETCH: Dimension = dimension!("prefetch", prefetch of Read, size_text);

impl Dimension {
    fn values(&self, cases: &[&Case]) -> Vec<u64> {
        let mut values: Vec<u64> = cases.iter().filter_map(|case| (self.value)(&case.settings)).collect();
        values.sort_unstable();
        values.dedup();
        values
    }

    /// A log axis, with 0 one step before the smallest value.
    pub fn axis(&self, values: &[u64]) -> Axis {
        let smallest = values.iter().copied().find(|&value| value > 0).unwrap_or(1) as f64;
        let place = |value: u64| if value == 0 { smallest.log2() - 1.0 } else { (value as f64).log2() };
        Axis {
            name: format!("{} (log scale)", self.name),
            ticks: values.iter().map(|&value| (place(value), (self.text)(value))).collect(),
        }
    }

    /// The cases, in groups that differ only in this setting.
    fn families<'a>(&self, cases: &[&'a Case]) -> Vec<(Case, Vec<&'a Case>)> {
        let mut families: Vec<(Case, Vec<&Case>)> = Vec::new();
        for &case in cases.iter().filter(|case| (self.value)(&case.settings).is_some()) {
            // What seqscan chose by itself does not set cases apart, except for the block size.
            let mut settings = match case.settings.read() {
                Some(read) => ReadSettings { block_size: read.block_size, ..read.asked() }.into(),
                None => case.settings.clone(),
            };
            (self.clear)(&mut settings);
            match families.iter_mut().find(|(family, _)| family.settings == settings) {
                Some((_, members)) => members.push(case),
                None => families.push((Case::labelled(None, settings), vec![case])),
            }
        }
        families
    }

    /// Whether some cases differ in this setting alone.
    fn is_swept(&self, cases: &[&Case]) -> bool {
        self.families(cases).iter().any(|(_, members)| self.values(members).len() > 1)
    }

    /// One line for each family.
    fn curves(&self, cases: &[&Case]) -> Curves {
        let values = self.values(cases);
        let x = self.axis(&values);
        let families = self.families(cases);
        let names = match families.len() {
            1 => vec![labels::shared(&families[0].1)],
            _ => labels::distinct(&families.iter().map(|(family, _)| family).collect::<Vec<_>>()),
        };
        let point = |case: &&Case| {
            let at = values.binary_search(&(self.value)(&case.settings)?).ok()?;
            Some((x.ticks[at].0, case.summary.headline?))
        };
        let lines = names
            .into_iter()
            .zip(&families)
            .map(|(name, (_, members))| (name, members.iter().filter_map(point).collect()))
            .collect();
        Curves { x, unit: "MB/s".into(), log_y: false, lines, ceiling: None }
    }
}

/// The ceiling of the fastest case that reads with plain buffered read(2) at its smallest size.
fn read_ceiling(cases: &[&Case]) -> Option<(String, f64)> {
    let (smallest, ceiling) = ranking::plain_read_ceiling(cases)?;
    Some((format!("CPU ceiling of {} read(2)", size_text(smallest)), ceiling))
}

fn heat_map(cases: &[&Case], across: Dimension, down: Dimension) -> Option<Chart> {
    let columns = across.values(cases);
    let rows = down.values(cases);
    let mut cells = vec![vec![None; columns.len()]; rows.len()];
    for case in cases {
        let (Some(column), Some(row)) = ((across.value)(&case.settings), (down.value)(&case.settings)) else {
            continue;
        };
        let cell = &mut cells[rows.binary_search(&row).ok()?][columns.binary_search(&column).ok()?];
        // Two cases in one cell mean that a third setting varies, which a map cannot show.
        if cell.is_some() {
            return None;
        }
        *cell = Some(case.summary.headline?.mean);
    }
    let named = |dimension: Dimension, values| Axis { name: dimension.name.into(), ..dimension.axis(values) };
    Some(Chart::Heat { columns: named(across, &columns), rows: named(down, &rows), cells })
}

/// Curves for the setting with the most values and a heat map for two, or bars if none was swept.
/// `others` may supply the read(2) ceiling.
pub fn rate_charts(rows: &Rows, others: &[&Case]) -> Vec<Block> {
    let cases = &rows.cases[..];
    let mut swept = vec![READAHEAD, DEPTH, BLOCK_SIZE, THREADS, RUN_LENGTH, PREFETCH];
    swept.retain(|dimension| dimension.is_swept(cases));
    swept.sort_by_key(|dimension| std::cmp::Reverse(dimension.values(cases).len()));

    let mut charts = Vec::new();
    let mut cases_shown = 0;
    if let Some(dimension) = swept.first() {
        let mut curves = dimension.curves(cases);
        if curves.lines.len() <= Curves::MOST_LINES {
            cases_shown = curves.lines.iter().map(|(_, points)| points.len()).sum();
            curves.ceiling = read_ceiling(&[cases, others].concat());
            charts.push(Block::Chart(Chart::Curves(curves)));
        }
    }
    if let [across, down, ..] = swept[..]
        && let Some(heat) = heat_map(cases, across, down)
    {
        charts.push(Block::Chart(heat));
    } else if cases_shown < cases.len() {
        charts.push(rows.rate_bars());
    }
    charts
}
