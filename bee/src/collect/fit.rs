//! Brings a change within its limits, by leaving out what is most likely to be at fault.

use std::collections::BTreeMap;

use skep_proto::v1::{Collecting, OmissionCause};

use super::round::{Item, Items, Section, omission};

/// No system call takes a longer path.
const MAX_PATH_BYTES: usize = 4096;
/// Up to this many files of one folder are named one by one.
const MAX_NAMED: usize = 10;

/// What one round may still hold.
pub struct Room {
    files: usize,
    file_bytes: u64,
    total_bytes: u64,
}

impl Room {
    pub fn of(order: &Collecting) -> Self {
        Self {
            files: usize::try_from(order.max_files).unwrap_or(usize::MAX),
            file_bytes: order.max_file_bytes,
            total_bytes: order.max_total_bytes,
        }
    }

    pub fn fit(&mut self, section: &mut Section) {
        let Section { items, omissions, .. } = section;
        items.retain(|path, item| {
            let cause = match item {
                _ if path.len() > MAX_PATH_BYTES => OmissionCause::Unspecified,
                _ if item.size() > self.file_bytes => OmissionCause::FileBytes,
                _ => return true,
            };
            omissions.push(omission(&path[..path.len().min(MAX_PATH_BYTES)], cause, 1));
            false
        });
        while items.len() > self.files {
            let (folder, paths) = most_crowded(items, items.len() - self.files);
            if paths.len() <= MAX_NAMED {
                omissions.extend(paths.iter().map(|path| omission(path, OmissionCause::Files, 1)));
            } else {
                omissions.push(omission(&folder, OmissionCause::Files, paths.len() as u64));
            }
            for path in &paths {
                items.remove(path);
            }
        }
        let mut total: u64 = items.values().map(Item::size).sum();
        if total > self.total_bytes {
            let mut by_size = Vec::from_iter(items.iter().map(|(path, item)| (item.size(), path.clone())));
            by_size.sort();
            while let Some((size, path)) = by_size.pop_if(|_| total > self.total_bytes) {
                total -= size;
                items.remove(&path);
                omissions.push(omission(&path, OmissionCause::TotalBytes, 1));
            }
        }
        self.files -= items.len();
        self.total_bytes -= total;
    }
}

/// The folder with the most changed files, and those of them to leave out.
///
/// That is a whole folder, as far down as one holds nine tenths of those above it. Of files that lie
/// directly in a folder, those that are most alike go, and at least `excess`.
fn most_crowded(items: &Items, excess: usize) -> (Vec<u8>, Vec<Vec<u8>>) {
    let mut paths = Vec::from_iter(items.keys());
    let mut folder = Vec::new();
    loop {
        let mut groups: BTreeMap<&[u8], Vec<&Vec<u8>>> = BTreeMap::new();
        for path in &paths {
            let rest = &path[folder.len()..];
            let end = rest.iter().position(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
            groups.entry(&rest[..end]).or_default().push(path);
        }
        let (name, group) = groups.into_iter().max_by_key(|(_, group)| group.len()).unwrap_or_default();
        if !folder.is_empty() && group.len() * 10 < paths.len() * 9 {
            break;
        }
        paths = group;
        if name.is_empty() {
            keep_most_alike(&mut paths, excess);
            break;
        }
        folder.extend(name);
    }
    (folder, paths.into_iter().cloned().collect())
}

/// Files that a program made by the thousand differ only in their digits, and a person's do not.
fn keep_most_alike(paths: &mut Vec<&Vec<u8>>, count: usize) {
    let shape = |path: &[u8]| Vec::from_iter(path.iter().copied().filter(|byte| !byte.is_ascii_digit()));
    let mut counts: BTreeMap<Vec<u8>, usize> = BTreeMap::new();
    paths.iter().for_each(|path| *counts.entry(shape(path)).or_default() += 1);
    paths.sort_by_cached_key(|path| std::cmp::Reverse(counts.get(&shape(path))));
    let alike = paths.first().and_then(|path| counts.get(&shape(path)));
    paths.truncate(count.max(alike.copied().unwrap_or_default()));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What stays of the paths, and what is named, where 30 files fit.
    fn fitted(paths: impl IntoIterator<Item = String>) -> (Vec<String>, Vec<String>) {
        let items = paths.into_iter().map(|path| (path.into_bytes(), Item::Deleted)).collect();
        let mut section = Section { items, ..Section::default() };
        Room { files: 30, file_bytes: 0, total_bytes: 0 }.fit(&mut section);
        let text = |path: &[u8]| String::from_utf8_lossy(path).into_owned();
        let named = section.omissions.iter().map(|it| text(&it.path)).collect();
        (section.items.keys().map(|path| text(path)).collect(), named)
    }

    #[test]
    fn a_flood_of_files_is_left_out_and_the_work_beside_it_stays() {
        let work = ["a", "src/b", "src/c1"].map(String::from);
        for (pattern, named) in
            [("out/N/x", "out/"), ("src/gen/N", "src/gen/"), ("fN", ""), ("src/N.o", "src/")]
        {
            let flood = (0..40).map(|number| pattern.replace('N', &number.to_string()));
            assert_eq!(
                fitted(flood.chain(work.clone())),
                (work.to_vec(), vec![named.to_owned()]),
                "{pattern}"
            );
        }
        assert_eq!(fitted(work.clone()), (work.to_vec(), Vec::new()));
    }
}
