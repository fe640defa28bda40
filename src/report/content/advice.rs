//! The lines that apply each piece of advice, and those that undo it.

use crate::analysis::words;
use crate::record::{Advice, Record};
use crate::report::document::{Block, Section};

pub fn sections(record: &Record) -> Vec<Section> {
    record.advice.iter().filter(|advice| !advice.apply.is_empty()).map(section).collect()
}

fn section(advice: &Advice) -> Section {
    let setting = &advice.setting;
    let value = advice.value.as_deref().unwrap_or_default();
    let heading = match advice.effect {
        _ if setting == Advice::FIRST_READS => "To read it all once".into(),
        Some(effect) => {
            let work = advice.work.map(|work| format!("{work} ")).unwrap_or_default();
            format!("To set {setting} to {value} (tried here: {work}{} as fast)", words::times(effect.ratio))
        }
        None if advice.tried => format!("To set {setting} to {value} (tried here only together with the others)"),
        None => format!("To set {setting} to {value} (an estimate, not tried)"),
    };
    let mut blocks = vec![Block::Code(advice.apply.clone())];
    if let Some(note) = &advice.note {
        blocks.push(Block::Text(note.clone()));
    }
    if !advice.undo.is_empty() {
        blocks.push(Block::Text("To undo it:".into()));
        blocks.push(Block::Code(advice.undo.clone()));
    }
    Section::main(heading, blocks)
}
