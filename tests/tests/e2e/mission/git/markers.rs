//! No conflict marker of any form is published.

use skep_tests::World;

use super::go_on;
use crate::mission::fixture::file;

#[test]
fn no_marker_of_any_form_is_published_and_a_files_own_lookalikes_stay() {
    let world = World::new();
    let page = |last: &str| format!("printf 'Heading\\n=======\\n\\n1\\n2\\n3\\n{last}\\n' > page.md");
    world.commit(&page("old"));
    let first = world.run(&[], &page("ours")).exits(0).json();
    world.commit(&page("theirs"));
    for resolver in [
        r"sed -i '3,${/^[<=>]/d}' page.md",
        "sed -i '/^[<|>]/d' page.md",
        r"sed -i '3,${/^[<=|]/d}; s/^>.*/>>>>>>>/' page.md",
        r"sed -i '3,${/^[=|>]/d}; s/^<.*/  <<<<<<< HEAD\r/' page.md",
        r"sed -i '3,${/^[<=>]/d}; s/^|/# |/' page.md",
        r"sed -i '3,${/^[<=|]/d}; /^>/s/>/> /g' page.md",
    ] {
        go_on(&world, "update", &first, resolver).exits(1).says("page.md still has conflict markers");
    }
    let copying = format!("cp page.md page.orig; {}", page("both"));
    go_on(&world, "update", &first, &copying).exits(1).says("page.orig still has conflict markers");
    let done = go_on(&world, "update", &first, &page("both")).exits(0).json();
    assert_eq!(file(&world, &done, "page.md"), "Heading\n=======\n\n1\n2\n3\nboth");
}
