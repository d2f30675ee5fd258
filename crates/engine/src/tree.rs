//! A prefix tree of tokens. Every distinct prefix is one row of the model's work.

use std::collections::HashMap;

/// A prompt and an answer to it. Only the answer's tokens are scored.
#[derive(Clone, Copy, Debug)]
pub struct Sequence<'a> {
    pub prompt: &'a [u32],
    pub answer: &'a [u32],
}

impl Sequence<'_> {
    /// The tokens that become rows. The answer's last token predicts nothing, so it needs none.
    fn inputs(&self) -> impl Iterator<Item = u32> {
        self.prompt.iter().chain(self.answer).copied().take(self.rows())
    }

    pub(crate) fn rows(&self) -> usize {
        self.prompt.len() + self.answer.len().saturating_sub(1)
    }
}

/// A token, and the row that predicts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Target {
    pub row: usize,
    pub token: u32,
}

#[derive(Clone)]
struct Node {
    token: u32,
    parent: Option<usize>,
    position: usize,
}

/// Rows are numbered as they are added, so a parent always comes before its children.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    nodes: Vec<Node>,
    children: HashMap<(Option<usize>, u32), usize>,
}

impl Tree {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn token(&self, row: usize) -> u32 {
        self.nodes[row].token
    }

    pub fn position(&self, row: usize) -> usize {
        self.nodes[row].position
    }

    /// The row itself, then its ancestors.
    pub fn lineage(&self, row: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(row), |&row| self.nodes[row].parent)
    }

    /// The row for `token` after `parent`, added if it is new.
    pub fn child(&mut self, parent: Option<usize>, token: u32) -> usize {
        *self.children.entry((parent, token)).or_insert_with(|| {
            let position = parent.map_or(0, |parent| self.nodes[parent].position + 1);
            self.nodes.push(Node { token, parent, position });
            self.nodes.len() - 1
        })
    }

    /// Adds a path from the root and returns its rows.
    pub fn path(&mut self, tokens: impl Iterator<Item = u32>) -> Vec<usize> {
        let mut parent = None;
        tokens.map(|token| *parent.insert(self.child(parent, token))).collect()
    }

    /// Adds a sequence and returns a target per answer token.
    pub fn insert(&mut self, sequence: Sequence) -> Vec<Target> {
        let rows = self.path(sequence.inputs());
        let predicting = rows[sequence.prompt.len() - 1..].iter().zip(sequence.answer);
        predicting.map(|(&row, &token)| Target { row, token }).collect()
    }

    /// How many rows inserting the sequence would add.
    pub fn missing_rows(&self, sequence: Sequence) -> usize {
        let found = sequence.inputs().scan(None, |parent, token| {
            *parent = Some(*self.children.get(&(*parent, token))?);
            Some(())
        });
        sequence.rows() - found.count()
    }

    /// Keeps only `tips` and their ancestors, in order, and gives the tips their new numbers.
    /// Returns the old number of each row.
    pub fn prune(&mut self, tips: Vec<&mut usize>) -> Vec<u32> {
        let mut is_kept = vec![false; self.len()];
        for tip in &tips {
            // A row that is already marked has its ancestors marked too.
            let _ = self.lineage(**tip).find(|&row| std::mem::replace(&mut is_kept[row], true));
        }
        let old = std::mem::take(self);
        let kept = (0..old.len()).filter(|&row| is_kept[row]);
        let mut renumbered = vec![0; old.len()];
        for row in kept.clone() {
            let Node { token, parent, .. } = old.nodes[row];
            renumbered[row] = self.child(parent.map(|parent| renumbered[parent]), token);
        }
        tips.into_iter().for_each(|tip| *tip = renumbered[*tip]);
        kept.map(|row| row as u32).collect()
    }

    /// For each row here, the row with the same prefix in `whole`, which must hold them all.
    pub fn rows_in(&self, whole: &Self) -> Vec<u32> {
        let mut rows = Vec::with_capacity(self.len());
        for node in &self.nodes {
            let parent = node.parent.map(|parent| rows[parent] as usize);
            rows.push(whole.children[&(parent, node.token)] as u32);
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_prefixes_and_duplicates_are_one_row() {
        let mut tree = Tree::default();
        let prompt = &[7, 8, 9];
        let answers: [&[u32]; 4] = [&[1, 2, 0], &[1, 2, 0], &[1, 3, 0], &[4]];
        let mut added = Vec::new();
        let targets = answers.map(|answer| {
            added.push(tree.missing_rows(Sequence { prompt, answer }));
            tree.insert(Sequence { prompt, answer })
        });
        assert_eq!(added, [5, 0, 1, 0]);
        assert_eq!(tree.len(), 6);
        assert_eq!(targets[0], targets[1]);
        assert_eq!(targets[2][2], Target { row: 5, token: 0 });
        assert_eq!(targets[3], [Target { row: 2, token: 4 }]);
        assert_eq!(tree.lineage(5).collect::<Vec<_>>(), [5, 3, 2, 1, 0]);
        assert_eq!(tree.position(5), 4);
    }
}
