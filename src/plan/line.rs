//! Who may go ahead, when only so many may at once and the rest are served in the order they came.

use std::collections::VecDeque;

pub struct Line<T> {
    most: usize,
    /// The first `most` may go ahead.
    members: VecDeque<T>,
}

impl<T: PartialEq + Clone> Line<T> {
    pub fn new(most: usize) -> Self {
        Self { most, members: VecDeque::new() }
    }

    /// Says whether it may go ahead. Asking again keeps its place.
    pub fn join(&mut self, who: &T) -> bool {
        let place = self.members.iter().position(|member| member == who).unwrap_or_else(|| {
            self.members.push_back(who.clone());
            self.members.len() - 1
        });
        place < self.most
    }

    /// Returns those whose turn has come because the others have left.
    pub fn retain(&mut self, stays: impl Fn(&T) -> bool) -> Vec<T> {
        let still_ahead = self.members.iter().take(self.most).filter(|member| stays(member)).count();
        self.members.retain(stays);
        self.members.iter().take(self.most).skip(still_ahead).cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_called_once_and_in_the_order_it_came() {
        let mut line = Line::new(2);
        let admitted = ['a', 'b', 'c', 'd', 'c', 'a', 'e', 'f'].map(|who| line.join(&who));
        assert_eq!(admitted, [true, true, false, false, false, true, false, false]);
        for (leaving, called) in [("d", ""), ("x", ""), ("b", "c"), ("ace", "f"), ("f", "")] {
            assert_eq!(String::from_iter(line.retain(|who| !leaving.contains(*who))), called, "{leaving}");
        }
        assert!(line.is_empty());
    }
}
