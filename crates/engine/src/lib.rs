//! A decoder that samples, scores and learns over a prefix tree of tokens.
