//! A disk in memory that fails at a chosen step, and at a power cut keeps any part of what was not synced.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use crate::store::disk::{self, Disk, DiskFile, Lock};

const SECTOR: usize = disk::SECTOR as usize;

#[derive(Clone)]
pub(super) struct SimDisk(Arc<Mutex<Machine>>);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Failure {
    /// This step fails, and later ones work.
    Once(usize),
    /// Nothing works from this step on.
    From(usize),
}

/// A directory, or the file with this index.
type Entry = Option<usize>;
/// Names that change together, each to an entry or to nothing.
type Relink = Vec<(PathBuf, Option<Entry>)>;

struct Machine {
    files: Vec<Blocks>,
    names: BTreeMap<PathBuf, Entry>,
    safe_names: BTreeMap<PathBuf, Entry>,
    unsynced: Vec<Relink>,
    steps: usize,
    failure: Option<Failure>,
    /// Syncs do nothing for names that have this in them.
    lie: Option<&'static str>,
    random: Rng,
}

#[derive(Default)]
struct Blocks {
    cached: Vec<u8>,
    safe: Vec<u8>,
    dirty: BTreeSet<usize>,
}

impl SimDisk {
    pub(super) fn new(seed: u64) -> Self {
        let names = BTreeMap::from([("/".into(), None)]);
        let (safe_names, random) = (names.clone(), Rng::with_seed(seed));
        let machine =
            Machine { files: vec![], names, safe_names, unsynced: vec![], steps: 0, failure: None, lie: None, random };
        Self(Arc::new(Mutex::new(machine)))
    }

    /// Counts steps from zero again.
    pub(super) fn plan(&self, failure: Option<Failure>) {
        let mut machine = self.0.lock();
        (machine.steps, machine.failure) = (0, failure);
    }

    pub(super) fn steps(&self) -> usize {
        self.0.lock().steps
    }

    /// Makes syncs do nothing for paths that end with a name that has `part` in it.
    pub(super) fn lie_about(&self, part: &'static str) {
        self.0.lock().lie = Some(part);
    }

    /// Each unsynced sector, length and change of names survives or not, by itself.
    pub(super) fn cut_power(&self) {
        let Machine { files, names, safe_names, unsynced, random, .. } = &mut *self.0.lock();
        let odds = [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
        unsynced.drain(..).filter(|_| random.f64() < odds).for_each(|change| relink(safe_names, &change));
        let all = safe_names.clone();
        safe_names.retain(|path, _| path.ancestors().all(|each| all.contains_key(each)));
        names.clone_from(safe_names);
        for file in files {
            let (old, new) = (file.safe.len(), file.cached.len());
            let between = (random.usize(old.min(new)..=old.max(new)) / SECTOR * SECTOR).max(old.min(new));
            file.dirty.retain(|_| random.f64() < odds);
            file.write_back();
            file.safe.resize([old, between, new, new][random.usize(..4)], 0);
            file.cached.clone_from(&file.safe);
        }
    }

    /// Takes one step, which may be the one that fails.
    fn step(&self) -> (MutexGuard<'_, Machine>, io::Result<()>) {
        let mut machine = self.0.lock();
        let step = machine.steps;
        machine.steps += 1;
        let fails = match machine.failure {
            Some(Failure::Once(at)) => step == at,
            Some(Failure::From(at)) => step >= at,
            None => false,
        };
        (machine, if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) })
    }

    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let (machine, outcome) = self.step();
        outcome.map(|()| machine)
    }

    fn sync_file(&self, index: usize, path: &Path) -> io::Result<()> {
        let (mut machine, outcome) = self.step();
        if machine.lies_about(path) {
            return outcome;
        }
        let Machine { files, random, .. } = &mut *machine;
        // As on Linux, what a failed sync did not write stays readable, and no later sync writes it.
        files[index].dirty.retain(|_| outcome.is_ok() || random.bool());
        files[index].write_back();
        outcome
    }
}

impl Machine {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        self.names.get(path).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        self.entry(path)?.ok_or(io::ErrorKind::IsADirectory.into())
    }

    fn change(&mut self, change: Relink) -> io::Result<()> {
        self.entry(change[0].0.parent().expect("the root never changes"))?;
        relink(&mut self.names, &change);
        self.unsynced.push(change);
        Ok(())
    }

    fn lies_about(&self, path: &Path) -> bool {
        self.lie.zip(path.file_name()).is_some_and(|(part, name)| name.to_string_lossy().contains(part))
    }
}

fn relink(names: &mut BTreeMap<PathBuf, Entry>, change: &Relink) {
    for (path, entry) in change {
        match entry {
            Some(entry) => names.insert(path.clone(), *entry),
            None => names.remove(path),
        };
    }
}

impl Blocks {
    fn write_back(&mut self) {
        self.safe.resize(self.cached.len(), 0);
        for sector in std::mem::take(&mut self.dirty) {
            let bytes = (sector * SECTOR).min(self.cached.len())..((sector + 1) * SECTOR).min(self.cached.len());
            self.safe[bytes.clone()].copy_from_slice(&self.cached[bytes]);
        }
    }
}

impl Disk for SimDisk {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let machine = self.machine()?;
        machine.entry(dir)?;
        let inside = machine.names.keys().filter(|path| path.parent() == Some(dir));
        Ok(inside.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    fn read(&self, file: &Path, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        let machine = self.machine()?;
        let bytes = &machine.files[machine.file(file)?].cached;
        Ok((Box::new(Cursor::new(bytes[offset as usize..].to_vec())), bytes.len() as u64))
    }

    fn create(&self, file: &Path) -> io::Result<Box<dyn DiskFile>> {
        let mut machine = self.machine()?;
        let index = machine.files.len();
        machine.files.push(Blocks::default());
        machine.change(vec![(file.into(), Some(Some(index)))])?;
        Ok(Box::new(SimFile { disk: self.clone(), index, path: file.into() }))
    }

    fn edit(&self, file: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(SimFile { disk: self.clone(), index: self.machine()?.file(file)?, path: file.into() }))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.machine()?.change(vec![(dir.into(), Some(None))])
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut machine = self.machine()?;
        let entry = machine.entry(from)?;
        machine.change(vec![(from.into(), None), (to.into(), Some(entry))])
    }

    fn remove(&self, file: &Path) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.file(file)?;
        machine.change(vec![(file.into(), None)])
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        let entry = self.0.lock().entry(path)?;
        if let Some(index) = entry {
            return self.sync_file(index, path);
        }
        let mut machine = self.machine()?;
        if !machine.lies_about(path) {
            let Machine { unsynced, safe_names, .. } = &mut *machine;
            let inside = unsynced.extract_if(.., |change| change[0].0.parent() == Some(path));
            inside.for_each(|change| relink(safe_names, &change));
        }
        Ok(())
    }

    fn lock(&self, _: &Path) -> io::Result<Option<Lock>> {
        self.machine().map(|_| Some(Box::new(()) as Lock))
    }
}

struct SimFile {
    disk: SimDisk,
    index: usize,
    path: PathBuf,
}

impl DiskFile for SimFile {
    /// A write that fails has stored some of its start.
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut machine, outcome) = self.disk.step();
        let length = if outcome.is_ok() { bytes.len() } else { machine.random.usize(..=bytes.len()) };
        let (file, start) = (&mut machine.files[self.index], offset as usize);
        file.cached.resize(file.cached.len().max(start + length), 0);
        file.cached[start..start + length].copy_from_slice(&bytes[..length]);
        file.dirty.extend(start / SECTOR..(start + length).div_ceil(SECTOR));
        outcome
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.disk.machine()?.files[self.index].cached.resize(length as usize, 0);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.disk.sync_file(self.index, &self.path)
    }
}
