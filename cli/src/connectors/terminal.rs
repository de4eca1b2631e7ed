//! The help on connectors, as text that is wrapped for a terminal.

use tejo_connectors::{OptionSet, OptionSpec};
use tejo_jobs::{ConnectorCatalogue, ConnectorDescription};
use textwrap::WordSplitter;

use super::{
    COMMAND, FORMATS, FORMATS_SUMMARY, OPTION_SYNTAX, default, endpoint_forms, format_list, values,
};

const ITEM_INDENT: &str = "  ";
const DETAIL_INDENT: &str = "      ";

/// One page of help, while it is written.
pub(super) struct TerminalHelp<'a> {
    program: &'a str,
    width: usize,
    text: String,
}

impl<'a> TerminalHelp<'a> {
    pub(super) fn new(program: &'a str, width: usize) -> Self {
        Self {
            program,
            width,
            text: String::new(),
        }
    }

    /// All connectors, without their options.
    pub(super) fn overview(mut self, catalogue: &ConnectorCatalogue) -> String {
        for connector in &catalogue.connectors {
            self.add_introduction(connector);
            self.add_blank_line();
        }
        self.add_formats(catalogue);
        self.add_blank_line();

        let program = self.program;
        let pointer = format!("`{program} {COMMAND} NAME` shows the options of one of these.");
        self.add("", &pointer);
        self.text
    }

    pub(super) fn connector(mut self, connector: &ConnectorDescription) -> String {
        self.add_introduction(connector);
        self.add_option_sets(&connector.option_sets);

        let program = self.program;
        let pointer =
            format!("`{program} {COMMAND} {FORMATS}` shows the options that all connectors take.");
        self.add("", &pointer);
        self.text
    }

    pub(super) fn formats(mut self, catalogue: &ConnectorCatalogue) -> String {
        self.add_formats(catalogue);
        self.add_option_sets(&catalogue.format_options);
        self.text
    }

    fn add_formats(&mut self, catalogue: &ConnectorCatalogue) {
        self.add_heading(FORMATS, FORMATS_SUMMARY);
        self.add(ITEM_INDENT, &format_list(catalogue));
    }

    fn add_heading(&mut self, name: &str, summary: &str) {
        self.add("", &format!("{name}: {summary}"));
    }

    fn add_introduction(&mut self, connector: &ConnectorDescription) {
        self.add_heading(&connector.name, &connector.summary);
        for form in endpoint_forms(connector) {
            self.add(ITEM_INDENT, form);
        }
    }

    fn add_option_sets(&mut self, sets: &[OptionSet]) {
        for set in sets {
            self.add_blank_line();
            self.add("", &format!("{title}:", title = set.title));
            for option in &set.options {
                self.add_option(option);
            }
        }
        self.add_blank_line();
        self.add("", OPTION_SYNTAX);
    }

    fn add_option(&mut self, option: &OptionSpec) {
        let values = values(option).join("|");
        self.add(ITEM_INDENT, &format!("{}={values}", option.name));

        let mut detail = option.help.clone();
        if option.is_required {
            detail += " [required]";
        }
        if let Some(default) = default(option) {
            detail += &format!(" [default: {default}]");
        }
        if !detail.is_empty() {
            self.add(DETAIL_INDENT, detail.trim_start());
        }
    }

    /// Adds a paragraph. Lines break only at spaces, so that a URL or a value can be copied.
    fn add(&mut self, indent: &str, paragraph: &str) {
        let wrapping = textwrap::Options::new(self.width)
            .initial_indent(indent)
            .subsequent_indent(indent)
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        self.text += &textwrap::fill(paragraph, wrapping);
        self.text.push('\n');
    }

    fn add_blank_line(&mut self) {
        self.text.push('\n');
    }
}
