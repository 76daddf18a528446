//! The one interface to SQLite and PostgreSQL. Statements are in the SQL that both speak, with parameters as `?1`.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use oarsman_model::WorkerId;

use crate::error::{LedgerError, Result};
use crate::postgres::Remote;
use crate::{PageCache, sqlite};

pub const FORMAT_VERSION: i32 = 1;

pub struct Ledger {
    pub(crate) database: Database,
    pub(crate) pages: PageCache,
    /// A worker never changes its name.
    pub(crate) names: RefCell<HashMap<WorkerId, String>>,
}

pub(crate) enum Database {
    Sqlite(rusqlite::Connection),
    Postgres(Box<RefCell<Remote>>),
}

#[derive(Debug)]
pub(crate) enum Value<'a> {
    Number(Option<i64>),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

pub(crate) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { Vec::from([$($crate::database::Value::from($value)),*]) };
}
pub(crate) use values;

impl Ledger {
    pub(crate) fn new(database: Database) -> Self {
        Self { database, pages: PageCache::default(), names: RefCell::default() }
    }

    /// Keeps all that `write` executes, or none of it. What `write` reads may not show what it has written.
    pub(crate) fn transaction(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        match &self.database {
            Database::Sqlite(connection) => {
                let transaction = connection.unchecked_transaction()?;
                write()?;
                Ok(transaction.commit()?)
            }
            Database::Postgres(remote) => {
                let planned = write();
                let statements = std::mem::take(&mut remote.borrow_mut().planned);
                planned.and_then(|()| remote.borrow_mut().commit(statements))
            }
        }
    }

    /// Only inside [`Self::transaction`].
    pub(crate) fn execute(&self, sql: &'static str, values: Vec<Value>) -> Result<()> {
        match &self.database {
            Database::Sqlite(connection) => sqlite::scan(connection, sql, values, |_| Ok(true)),
            Database::Postgres(remote) => {
                remote.borrow_mut().planned.push((sql, values.into_iter().map(Value::into_owned).collect()));
                Ok(())
            }
        }
    }

    /// Calls `visit` with each row until it returns false. `sql` orders its rows fully, and has no limit.
    pub(crate) fn scan(
        &self,
        sql: &'static str,
        values: Vec<Value>,
        visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        match &self.database {
            Database::Sqlite(connection) => sqlite::scan(connection, sql, values, visit),
            Database::Postgres(remote) => remote.borrow_mut().scan(sql, values, visit),
        }
    }

    pub(crate) fn all<T>(
        &self,
        sql: &'static str,
        values: Vec<Value>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        if let Database::Postgres(remote) = &self.database {
            let rows = remote.borrow_mut().query(sql, &values)?;
            return rows.iter().map(|row| read(&Row::Postgres(row))).collect();
        }
        let mut found = Vec::new();
        self.scan(sql, values, |row| read(row).map(|value| found.push(value)).map(|()| true))?;
        Ok(found)
    }

    /// `sql` gives one row at most.
    pub(crate) fn one<T>(
        &self,
        sql: &'static str,
        values: Vec<Value>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, values, read)?.pop())
    }
}

impl Row<'_> {
    pub fn number<T: TryFrom<i64>>(&self, column: usize) -> Result<T> {
        let number: Option<i64> = match self {
            Self::Sqlite(row) => row.get(column).ok(),
            Self::Postgres(row) => row.try_get(column).ok(),
        };
        number.and_then(|it| it.try_into().ok()).ok_or_else(|| misfit("a number"))
    }

    pub fn bytes(&self, column: usize) -> Result<&[u8]> {
        let bytes = match self {
            Self::Sqlite(row) => row.get_ref(column)?.as_bytes().ok(),
            Self::Postgres(row) => row.try_get(column).ok(),
        };
        bytes.ok_or_else(|| misfit("bytes"))
    }

    pub fn text(&self, column: usize) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(column)?).into())
    }
}

fn misfit(expected: &str) -> LedgerError {
    LedgerError::Damaged(format!("a row has something else in place of {expected}"))
}

impl Value<'_> {
    fn into_owned(self) -> Value<'static> {
        match self {
            Self::Number(number) => Value::Number(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
        }
    }
}

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        impl From<$kind> for Value<'_> {
            /// A client may ask for a place that is beyond all that can be stored.
            fn from(number: $kind) -> Self {
                Self::Number(Some(i128::from(number).min(i64::MAX.into()) as i64))
            }
        }
    )*};
}
numbers!(bool, u8, u16, u32, u64, i64);

impl From<Option<u32>> for Value<'_> {
    fn from(number: Option<u32>) -> Self {
        Self::Number(number.map(Into::into))
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<Vec<u8>> for Value<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}
