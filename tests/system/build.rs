//! Takes the tutorial's files out of its page, so that what is tested is what is printed.

use std::{env, fs, io, path::Path};

const PAGE: &str = "../../docs/tutorial.md";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PAGE}");
    let page = fs::read_to_string(PAGE)?;
    let output = env::var("OUT_DIR").map_err(io::Error::other)?;
    for (heading, language, file) in [
        ("The backend", "rust\n", "main.rs"),
        ("A Bound claim", "yaml\n", "claim.yaml"),
        ("Conformance", "rust\n", "conformance.rs"),
    ] {
        let section = page.split("\n## ").find(|section| section.starts_with(heading));
        let section = section.ok_or_else(|| io::Error::other(format!("no section {heading:?}")))?;
        let blocks = section
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.strip_prefix(language));
        fs::write(Path::new(&output).join(file), blocks.collect::<String>())?;
    }
    Ok(())
}
