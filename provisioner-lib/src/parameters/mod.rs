//! Reading a class's parameters, which arrive as a map of strings that a person typed.

mod mistake;
mod reader;

pub use mistake::Mistake;
pub use reader::Reader;
