//! The release workflow, as far as it can be checked away from GitHub.

use testbed::Tools;

use crate::support::{path, run, tool};

#[test]
fn the_workflow_and_the_image_script_pass_their_linters() {
    let mut actionlint = tool(Tools::LINTERS, "actionlint");
    // It finds shellcheck there, for the steps' scripts.
    actionlint.env("PATH", Tools::LINTERS.folder().unwrap());
    run(actionlint.arg(path(".github/workflows/release.yaml")));
    run(tool(Tools::LINTERS, "shellcheck").arg(path("deploy/image.sh")));
}
