//! A prefix tree of tokens. Every distinct prefix is one node, which the model computes once.
//!
//! Under LongRoPE, every token of a text is rotated differently once the text is longer than a
//! limit. So short and long texts grow from separate roots and share nothing. An answer that
//! crosses the limit goes on from a long copy of its text, as it does in Transformers' `generate`.

use std::collections::HashMap;

/// A prompt and an answer to it. Only the answer's tokens are scored.
#[derive(Clone, Copy, Debug)]
pub struct Sequence<'a> {
    pub prompt: &'a [u32],
    pub answer: &'a [u32],
}

impl Sequence<'_> {
    /// The tokens that become nodes. The answer's last token predicts nothing, so it needs none.
    fn inputs(&self) -> impl Iterator<Item = u32> {
        self.prompt.iter().chain(self.answer).copied().take(self.nodes())
    }

    pub(crate) fn nodes(&self) -> usize {
        self.prompt.len() + self.answer.len().saturating_sub(1)
    }
}

/// A token, and the node that predicts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Target {
    pub node: usize,
    pub token: u32,
}

/// What a token follows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Parent {
    Root { is_long: bool },
    Node(usize),
}

#[derive(Clone)]
struct NodeData {
    token: u32,
    is_long: bool,
    /// See [`Tree::private_child`].
    is_private: bool,
    parent: Option<usize>,
    position: usize,
}

impl NodeData {
    fn under(parent: Parent, nodes: &[Self], token: u32) -> Self {
        let (is_long, parent, position) = match parent {
            Parent::Root { is_long } => (is_long, None, 0),
            Parent::Node(node) => (nodes[node].is_long, Some(node), nodes[node].position + 1),
        };
        Self { token, is_long, is_private: false, parent, position }
    }

    /// Its parent in a tree that numbers the nodes otherwise.
    fn parent_among(&self, numbers: &[usize]) -> Parent {
        match self.parent {
            Some(parent) => Parent::Node(numbers[parent]),
            None => Parent::Root { is_long: self.is_long },
        }
    }
}

/// Nodes are numbered as they are added, so a parent always comes before its children.
#[derive(Clone)]
pub(crate) struct Tree {
    nodes: Vec<NodeData>,
    children: HashMap<(Parent, u32), usize>,
    /// The most tokens of a short text.
    short_limit: usize,
}

impl Tree {
    /// Without a limit, every text is short.
    pub fn new(short_limit: Option<usize>) -> Self {
        let short_limit = short_limit.unwrap_or(usize::MAX);
        Self { nodes: Vec::new(), children: HashMap::new(), short_limit }
    }

    pub fn clear(&mut self) {
        *self = Self::new(Some(self.short_limit));
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn token(&self, node: usize) -> u32 {
        self.nodes[node].token
    }

    pub fn position(&self, node: usize) -> usize {
        self.nodes[node].position
    }

    /// The node itself, then its ancestors.
    pub fn path_to_root(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }

    pub fn is_long(&self, node: usize) -> bool {
        self.nodes[node].is_long
    }

    /// Whether a text of so many tokens grows from the long root.
    pub fn is_long_text(&self, tokens: usize) -> bool {
        tokens > self.short_limit
    }

    /// How many more tokens make a short text of this length long. A long one never changes.
    pub fn tokens_until_long(&self, tokens: usize) -> usize {
        self.short_limit.checked_sub(tokens).map_or(usize::MAX, |room| room.saturating_add(1))
    }

    /// The node for `token` after `parent`, added if it is new.
    pub fn child(&mut self, parent: Parent, token: u32) -> usize {
        *self.children.entry((parent, token)).or_insert_with(|| {
            self.nodes.push(NodeData::under(parent, &self.nodes, token));
            self.nodes.len() - 1
        })
    }

    /// A new node for a token that is still to be sampled. No other text will share it.
    pub fn private_child(&mut self, parent: Parent) -> usize {
        self.nodes.push(NodeData { is_private: true, ..NodeData::under(parent, &self.nodes, 0) });
        self.nodes.len() - 1
    }

    /// Adds a path from a root and returns its nodes.
    pub fn insert_path(&mut self, is_long: bool, tokens: impl Iterator<Item = u32>) -> Vec<usize> {
        let mut nodes = Vec::new();
        for token in tokens {
            let parent = nodes.last().map_or(Parent::Root { is_long }, |&it| Parent::Node(it));
            nodes.push(self.child(parent, token));
        }
        nodes
    }

    /// Adds a sequence and returns a target per answer token.
    pub fn insert(&mut self, sequence: Sequence) -> Vec<Target> {
        let mut nodes = self.insert_path(self.is_long_text(sequence.nodes()), sequence.inputs());
        if self.crosses_limit(sequence, 0) {
            let short = self.insert_path(false, sequence.inputs().take(self.short_limit));
            nodes[..short.len()].copy_from_slice(&short);
        }
        let predicting = nodes[sequence.prompt.len() - 1..].iter().zip(sequence.answer);
        predicting.map(|(&node, &token)| Target { node, token }).collect()
    }

    /// Adds a sequence that will grow by `growth` tokens. Returns the most nodes that this adds,
    /// now and later.
    pub fn insert_growing(&mut self, sequence: Sequence, growth: usize) -> usize {
        let before = self.len();
        self.insert(sequence);
        let mut paths = 1;
        if self.crosses_limit(sequence, growth) {
            self.insert_path(true, sequence.inputs());
            paths = 2;
        }
        (self.len() - before).saturating_add(growth.saturating_mul(paths))
    }

    /// As [`Tree::insert_growing`] would give for an empty tree, or more.
    pub fn max_nodes(&self, sequence: Sequence, growth: usize) -> usize {
        let paths = if self.crosses_limit(sequence, growth) { 2 } else { 1 };
        sequence.nodes().saturating_add(growth).saturating_mul(paths)
    }

    fn crosses_limit(&self, sequence: Sequence, growth: usize) -> bool {
        let end = sequence.nodes().saturating_add(growth);
        !self.is_long_text(sequence.prompt.len()) && self.is_long_text(end)
    }

    /// Keeps only `leaves` and their ancestors, in order, and gives the leaves their new numbers.
    /// Returns the old number of each node.
    pub fn prune(&mut self, leaves: Vec<&mut usize>) -> Vec<u32> {
        let mut is_kept = vec![false; self.len()];
        for leaf in &leaves {
            for node in self.path_to_root(**leaf) {
                // A node that is already marked has its ancestors marked too.
                if is_kept[node] {
                    break;
                }
                is_kept[node] = true;
            }
        }
        let old = std::mem::replace(self, Self::new(Some(self.short_limit)));
        let kept = (0..old.len()).filter(|&node| is_kept[node]);
        let mut renumbered = vec![0; old.len()];
        for node in kept.clone() {
            let data = &old.nodes[node];
            let parent = data.parent_among(&renumbered);
            renumbered[node] = if data.is_private {
                self.private_child(parent)
            } else {
                self.child(parent, data.token)
            };
        }
        for leaf in leaves {
            *leaf = renumbered[*leaf];
        }
        kept.map(|node| node as u32).collect()
    }

    /// For each node here, the node with the same prefix in `whole`, which must hold them all.
    pub fn nodes_in(&self, whole: &Self) -> Vec<u32> {
        let mut nodes = Vec::with_capacity(self.len());
        for node in &self.nodes {
            nodes.push(whole.children[&(node.parent_among(&nodes), node.token)]);
        }
        nodes.into_iter().map(|node| node as u32).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_prefixes_and_duplicates_are_one_node() {
        let mut tree = Tree::new(None);
        let prompt = &[7, 8, 9];
        let answers: [&[u32]; 4] = [&[1, 2, 0], &[1, 2, 0], &[1, 3, 0], &[4]];
        let mut added = Vec::new();
        let targets = answers.map(|answer| {
            added.push(tree.insert_growing(Sequence { prompt, answer }, 0));
            tree.insert(Sequence { prompt, answer })
        });
        assert_eq!(added, [5, 0, 1, 0]);
        assert_eq!(tree.len(), 6);
        assert_eq!(targets[0], targets[1]);
        assert_eq!(targets[2][2], Target { node: 5, token: 0 });
        assert_eq!(targets[3], [Target { node: 2, token: 4 }]);
        assert_eq!(tree.path_to_root(5).collect::<Vec<_>>(), [5, 3, 2, 1, 0]);
        assert_eq!(tree.position(5), 4);
    }

    #[test]
    fn an_answer_that_crosses_the_limit_goes_on_from_a_long_copy() {
        let mut tree = Tree::new(Some(3));
        let targets = tree.insert(Sequence { prompt: &[7, 8], answer: &[1, 2, 3, 4] });
        let places = targets.iter().map(|it| (tree.position(it.node), tree.is_long(it.node)));
        assert!(places.eq([(1, false), (2, false), (3, true), (4, true)]));
        assert_eq!(tree.len(), 3 + 5);
        assert_eq!(tree.insert_growing(Sequence { prompt: &[7, 8, 1, 2], answer: &[] }, 0), 0);
    }
}
