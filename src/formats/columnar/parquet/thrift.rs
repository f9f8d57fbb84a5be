//! A look at a page header or a footer before the parquet crate gets it.
//!
//! The crate keeps page headers to itself, allocates whatever they claim, and follows a schema to
//! any depth.

const STOP: u8 = 0;
const TEXT: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

pub(super) struct PageHeader {
    /// Of the header itself.
    pub len: u64,
    pub size: u64,
    pub uncompressed_size: u64,
    /// How many values it holds, nulls included, if it is a page of data.
    pub values: u64,
    /// How many it holds if it is a dictionary.
    pub entries: u64,
    /// The CRC-32 of what follows the header, or 0.
    pub checksum: u32,
}

impl PageHeader {
    /// `None` unless `bytes` start with a whole one.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut thrift = Thrift(bytes);
        let fields = thrift.counts(0)?;
        Some(Self {
            len: (bytes.len() - thrift.0.len()) as u64,
            uncompressed_size: fields[2].into(),
            size: fields[3].into(),
            values: fields[5].max(fields[8]).into(),
            entries: fields[7].into(),
            checksum: fields[4],
        })
    }
}

/// How deeply the schema in a footer nests, and how long the paths of its columns are in all; `None`
/// if it cannot be read.
pub(super) fn schema_size(footer: &[u8]) -> Option<(usize, u64)> {
    let (mut thrift, mut id) = (Thrift(footer), 0);
    loop {
        match (thrift.field(&mut id)?, id) {
            (LIST, 2) => break,
            (kind, _) => thrift.skip(kind, 0)?,
        }
    }
    // For each group that is open, how many of its children are yet to come, and its path's length.
    let (mut open, mut deepest, mut paths) = (Vec::<(u32, u64)>::new(), 0, 0_u64);
    for _ in 0..thrift.list()?.0 {
        open.last_mut().into_iter().for_each(|(left, _)| *left -= 1);
        let fields = thrift.counts(0)?;
        let (name, children) = (fields[4], fields[5]);
        let path = open.last().map_or(0, |it| it.1) + u64::from(name);
        paths = paths.saturating_add(path);
        open.push((children, path));
        deepest = deepest.max(open.len());
        while open.pop_if(|(left, _)| *left == 0).is_some() {}
    }
    Some((deepest, paths))
}

/// Thrift's compact protocol.
pub(super) struct Thrift<'a>(pub &'a [u8]);

impl Thrift<'_> {
    /// Reads a struct. Gives, by the number of the field, each 32-bit integer, the length of each
    /// text, and the first field of each struct.
    fn counts(&mut self, depth: usize) -> Option<[u32; 9]> {
        (depth < 16).then_some(())?;
        let (mut counts, mut id) = ([0; 9], 0);
        loop {
            let count = match self.field(&mut id)? {
                STOP => return Some(counts),
                5 => self.integer()? as u32,
                TEXT => self.text()?.len() as u32,
                STRUCT => self.counts(depth + 1)?[1],
                other => self.skip(other, depth).map(|()| 0)?,
            };
            counts.get_mut(id as usize).into_iter().for_each(|it| *it = count);
        }
    }

    /// The type of the next field, whose number replaces `id`.
    fn field(&mut self, id: &mut i16) -> Option<u8> {
        let byte = *self.0.split_off_first()?;
        let is_long = byte >> 4 == 0 && byte != STOP;
        *id = if is_long { self.integer()? as i16 } else { id.checked_add((byte >> 4).into())? };
        Some(byte & 15)
    }

    /// How many elements follow, and their type.
    fn list(&mut self) -> Option<(u64, u8)> {
        let byte = *self.0.split_off_first()?;
        Some((if byte >> 4 == 15 { self.varint()? } else { (byte >> 4).into() }, byte & 15))
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let len = match kind {
            1 | 2 => 0,
            3 => 1,
            4..=6 => self.varint().map(|_| 0)?,
            7 => 8,
            TEXT => self.text().map(|_| 0)?,
            LIST if depth < 16 => {
                // In a list, a boolean takes a byte.
                let (len, kind) = self.list()?;
                return (0..len).try_for_each(|_| self.skip(kind.max(3), depth + 1));
            }
            STRUCT => self.counts(depth + 1).map(|_| 0)?,
            _ => return None,
        };
        self.0.split_off(..len).map(drop)
    }

    fn text(&mut self) -> Option<&[u8]> {
        let len = self.varint()? as usize;
        self.0.split_off(..len)
    }

    pub fn integer(&mut self) -> Option<i64> {
        self.varint().map(|it| (it >> 1) as i64 ^ -((it & 1) as i64))
    }

    pub fn varint(&mut self) -> Option<u64> {
        let len = self.0.iter().take(10).position(|byte| *byte < 0x80)? + 1;
        let bytes = self.0.split_off(..len)?;
        Some(bytes.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }
}
