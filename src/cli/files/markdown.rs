//! Formats a diff as a comment for a pull request. Whoever opens the pull request chooses the text, so all of it
//! goes inside code spans and fences that it cannot close. It can therefore add no link, mention or command.

use super::report::Section;
use crate::text::{count, one_line};

/// GitHub accepts a comment of 65,536 characters. This leaves a pipeline room for a few lines of its own.
const MAX_BYTES: usize = 60_000;
/// The room for a section when there are many. Smaller parts would show too little to review.
const MIN_SECTION_BYTES: usize = 3000;
const MAX_LINE_CHARACTERS: usize = 500;
/// An invisible first line, by which a pipeline can find its earlier comment.
const HEADING: &str = "<!-- moorage-diff -->\n### Moorage diff\n\n";

/// Returns the comment, with the errors first. If it would be too long, long sections are shortened, and then the
/// last ones are left out.
pub(super) fn document(summary: &str, sections: &[Section]) -> String {
    let mut sections: Vec<_> = sections.iter().collect();
    sections.sort_by_key(|section| !section.is_error);
    let mut document = format!("{HEADING}{summary}\n");
    let room = MAX_BYTES - document.len();
    let limit = section_limit(sections.iter().map(|one| format_section(one, room).len()).collect(), room);
    for (index, section) in sections.iter().enumerate() {
        let formatted = format_section(section, limit);
        if document.len() + formatted.len() > MAX_BYTES {
            let left = count(sections.len() - index, "more section");
            return document
                + &format!("\nThis comment has no room for {left}. Run `moorage diff` to see them.\n");
        }
        document += &formatted;
    }
    document
}

/// Returns the comment for a diff that could not be computed.
pub(super) fn failure(error: &str) -> String {
    let section =
        Section { title: "error".into(), is_error: true, lines: vec![format!("! {}", one_line(error))] };
    document("The diff could not be computed.", &[section])
}

/// Returns the size to which the longest sections must be shortened, so that all of them fit in `room`.
fn section_limit(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if *size > share {
            return share.max(MIN_SECTION_BYTES);
        }
        room -= size;
    }
    MAX_BYTES
}

/// Returns the section in at most `limit` bytes, unless its title alone takes more.
fn format_section(section: &Section, limit: usize) -> String {
    const NOTE_BYTES: usize = 64;
    let title = printable(&section.title);
    let quote = backticks(&title, 1);
    let heading = format!("\n**{quote} {title} {quote}**\n");
    if section.lines.is_empty() {
        return heading;
    }
    let lines: Vec<_> = section.lines.iter().map(|line| printable(line) + "\n").collect();
    let fence = backticks(&lines.concat(), 3);
    let room = limit.saturating_sub(heading.len() + 2 * fence.len() + NOTE_BYTES);
    let mut body = String::new();
    for (index, line) in lines.iter().enumerate() {
        if body.len() + line.len() > room {
            body += &format!("# ... and {}\n", count(lines.len() - index, "more line"));
            break;
        }
        body += line;
    }
    format!("{heading}\n{fence}diff\n{body}{fence}\n")
}

/// Returns the text as one line of limited length.
fn printable(text: &str) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let line: String = characters.by_ref().take(MAX_LINE_CHARACTERS).collect();
    if characters.next().is_some() { line + "..." } else { line }
}

/// Returns a delimiter that is longer than any run of backticks in the text.
fn backticks(text: &str, shortest: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest_run + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn section(title: &str, lines: usize) -> Section {
        Section { title: title.into(), is_error: false, lines: vec!["+ a line of a diff, é".into(); lines] }
    }

    #[test]
    fn text_cannot_leave_its_fence() {
        let lines = vec![" ````".into(), "+a\r```\r@everyone".into()];
        let text = document("", &[Section { title: "a`` [link](x)".into(), is_error: false, lines }]);
        let expected = "**``` a`` [link](x) ```**\n\n`````diff\n ````\n+a ``` @everyone\n`````\n";
        assert!(text.ends_with(expected), "{text}");
    }

    #[test]
    fn a_long_section_gives_way_to_the_short_ones() {
        let text = document("", &[section("long", 50_000), section("medium", 500), section("short", 1)]);
        assert!((MAX_BYTES - 1000..=MAX_BYTES).contains(&text.len()), "{}", text.len());
        assert_eq!((text.matches("more lines").count(), text.matches("```diff").count()), (1, 3));
    }

    #[test]
    fn errors_are_kept_when_sections_are_left_out() {
        let mut sections: Vec<_> = (0..5000).map(|_| section("many", 200)).collect();
        sections.push(Section { is_error: true, ..section("failed", 1) });
        let text = document("", &sections);
        assert!(text.len() < 65_536 && text.contains("failed") && text.contains("more sections"));
        assert_eq!(text.matches("```diff\n").count(), text.matches("\n```\n").count());
    }
}
