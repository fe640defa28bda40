//! The first help that a user sees: the five questions, and then the instruments.

use clap::Command;

/// These commands answer a user's questions, and stand in this order.
const QUESTIONS: [&str; 5] = ["checkup", "soak", "advise", "watch", "compare"];
const WIDTH: usize = 80;
const INDENT: &str = "             ";

fn line(command: &Command) -> String {
    let start = format!("  {:1$}", command.get_name(), INDENT.len() - 2);
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    textwrap::fill(&about, textwrap::Options::new(WIDTH).initial_indent(&start).subsequent_indent(INDENT)) + "\n"
}

/// Splits the list of commands in two, which clap cannot do by itself.
pub fn with_headings(root: Command) -> Command {
    let mut questions = String::new();
    let mut instruments = String::new();
    for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
        if QUESTIONS.contains(&command.get_name()) {
            questions += &line(command);
        } else {
            instruments += &line(command);
        }
    }
    let style = *root.get_styles().get_header();
    let heading = |text: &str| format!("{style}{text}:{style:#}");
    let template = format!(
        "{{before-help}}{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}\n{questions}\n{}\n{instruments}\n{}\n{{options}}\n\n\
         `seqscan COMMAND --help` lists a command's flags.",
        heading("Questions"),
        heading("Instruments"),
        heading("Options"),
    );
    root.help_template(template)
}
