//! A report before it has a format. Every string in it is plain text.

use crate::stats::Estimate;

pub struct Document {
    pub title: String,
    /// One line on the machine and the data.
    pub context: String,
    pub verdict: Vec<String>,
    /// What a manager needs besides the verdict. It comes before the engineer's figures.
    pub overview: Vec<Section>,
    /// Each topic with what there is to say about it.
    pub figures: Vec<(String, String)>,
    /// Each code with its message.
    pub warnings: Vec<(String, String)>,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub heading: String,
    pub blocks: Vec<Block>,
    /// Left out of the terminal's one screen.
    pub detail: bool,
}

impl Section {
    pub fn main(heading: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { heading: heading.into(), blocks: blocks.into_iter().collect(), detail: false }
    }

    pub fn detail(heading: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { detail: true, ..Self::main(heading, blocks) }
    }

    /// A section without blocks, which the document leaves out.
    pub fn empty() -> Self {
        Self::main("", [])
    }
}

pub enum Block {
    Text(String),
    /// Lines to copy.
    Code(Vec<String>),
    Table(Table),
    Chart(Chart),
    /// Values over time, drawn with characters where there are no charts.
    Strip(Vec<f64>),
    /// The same for rates, which are drawn across the whole width and by their means.
    Course {
        rates: Vec<f64>,
        mark: Option<Mark>,
    },
}

/// A moment to point at, as a share of the whole time.
pub struct Mark {
    pub share: f64,
    pub label: String,
}

/// The first column names the rows.
#[derive(Default)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// Whether the cells are words, set left, rather than figures.
    pub prose: bool,
    /// A value for each row, for a small bar where there are no charts.
    pub bars: Vec<f64>,
    /// For each row, whether its second cell is good news or bad, where there is colour.
    pub marks: Vec<Option<bool>>,
}

impl Table {
    pub fn new(first: &str, names: impl IntoIterator<Item = String>) -> Self {
        Self { header: vec![first.into()], rows: names.into_iter().map(|name| vec![name]).collect(), ..Self::default() }
    }

    /// Adds a column, unless no row has a value for it.
    pub fn column(mut self, header: &str, cells: impl IntoIterator<Item = Option<String>>) -> Self {
        let cells: Vec<_> = cells.into_iter().collect();
        if cells.iter().any(Option::is_some) {
            self.header.push(header.into());
            for (row, cell) in self.rows.iter_mut().zip(cells) {
                row.push(cell.unwrap_or_else(|| "–".into()));
            }
        }
        self
    }

    pub fn prose(self) -> Self {
        Self { prose: true, ..self }
    }
}

pub enum Chart {
    Bars {
        unit: String,
        bars: Vec<(String, Estimate)>,
    },
    Curves(Curves),
    /// MB/s for each row and column.
    Heat {
        columns: Axis,
        rows: Axis,
        cells: Vec<Vec<Option<f64>>>,
    },
    Timeline(Timeline),
    /// Named points, with a level that they should stay under.
    Scatter {
        axes: [String; 2],
        points: Vec<Point>,
        limit: Option<f64>,
    },
    /// Each machine's name, price and MB/s.
    Prices {
        unit: String,
        points: Vec<(String, f64, Estimate)>,
    },
}

/// Values over time. Each point is a time in seconds and a value, and a value that is NaN breaks its line.
pub struct Timeline {
    pub seconds: f64,
    pub unit: &'static str,
    pub lines: Vec<(&'static str, Vec<(f64, f64)>)>,
    /// These lie behind the lines, each with a start and a length.
    pub spans: Vec<(f64, f64)>,
    pub spans_name: &'static str,
    /// A level to draw across, with its name.
    pub ceiling: Option<(&'static str, f64)>,
}

pub struct Point {
    pub name: String,
    pub at: (f64, f64),
    pub chosen: bool,
}

#[derive(Clone)]
pub struct Axis {
    pub name: String,
    /// Each place along the axis, in rising order, with its label.
    pub ticks: Vec<(f64, String)>,
}

pub struct Curves {
    pub x: Axis,
    pub unit: String,
    pub log_y: bool,
    pub lines: Vec<(String, Vec<(f64, Estimate)>)>,
    /// A level to draw across, with its name.
    pub ceiling: Option<(String, f64)>,
}

impl Curves {
    /// As many as there are colours that every reader can tell apart.
    pub const MOST_LINES: usize = 7;
}
