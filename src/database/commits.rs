//! Committing, and emptying tables, while a run without checkpoints is under way.

use super::dialect::Syntax;
use super::{Control, Session, TableName, Turn};
use crate::error::Result;
use crate::sync::Lock;

impl TableName {
    /// The statements that empty it. With `may_commit`, that can be final.
    pub fn emptying(&self, may_commit: bool) -> Vec<String> {
        let name = self.to_string();
        match self.dialect.syntax {
            // Only this starts automatic keys afresh.
            Syntax::MySql if may_commit => vec![format!("TRUNCATE TABLE {name}")],
            _ => (self.dialect.empty)(&[&name]),
        }
    }
}

impl Session {
    /// Has the table emptied before any step writes to it. With `may_commit`, that can be final.
    pub fn empty_later(&self, table: &TableName, may_commit: bool) {
        self.to_empty.locked().insert(table.to_string(), table.emptying(may_commit));
    }
}

impl Turn {
    /// Empties the table, if that is still to be done. There must be no savepoint.
    pub async fn empty_if_due(&mut self, table: &TableName) -> Result<()> {
        let statements = self.session.to_empty.locked().remove(&table.to_string());
        for sql in statements.into_iter().flatten() {
            self.begin().await?;
            self.connection().await?.run(&sql).await?;
        }
        Ok(())
    }

    /// Commits what all the steps have written so far.
    pub async fn commit_now(&mut self) -> Result<()> {
        self.control(Control::Commit).await.map_err(|error| error.prefixed("cannot commit"))?;
        self.link.is_in_transaction = false;
        Ok(())
    }

    /// Follows statements that ran outside a transaction, which on a server may have begun one. It
    /// fails if the connection is lost.
    pub async fn settle(&mut self) -> Result<()> {
        if self.session.address.dialect.is_server() {
            self.connection().await?.control(Control::Commit).await?;
        }
        Ok(())
    }
}
