//! Several statements in one text.

use tokio_util::sync::CancellationToken;

use super::dialect::{Place, Syntax};
use super::tokens::{Token, tokens};
use super::{Access, Address, Control, Dialect};
use crate::error::{Error, Result};

/// The statements of a script, without the comments and semicolons between them.
fn split(script: &str, syntax: Syntax) -> Vec<&str> {
    let (mut statements, mut current) = (Vec::new(), None);
    for (token, at) in tokens(script, syntax) {
        if &script[at.clone()] == ";" {
            statements.extend(current.take());
        } else if token != Token::Blank {
            current.get_or_insert(at.clone()).end = at.end;
        }
    }
    statements.into_iter().chain(current).map(|at| &script[at]).collect()
}

/// Like [`split`]. A script that `is_whole` is one statement, except to PostgreSQL, in which no
/// statement has a semicolon outside quotes.
pub(crate) fn statements(script: &str, syntax: Syntax, is_whole: bool) -> Vec<&str> {
    match split(script, syntax) {
        several if several.len() > 1 && is_whole && syntax != Syntax::Postgres => {
            vec![script.trim()]
        }
        statements => statements,
    }
}

impl Dialect {
    pub fn statements<'a>(&self, script: &'a str, is_whole: bool) -> Vec<&'a str> {
        statements(script, self.syntax, is_whole)
    }
}

/// Runs statements on a connection of their own and in no transaction, so that each commits.
///
/// Stop it by `cancel`. If it is dropped, the server goes on with a statement and commits it.
pub(crate) async fn run_alone(
    address: Address,
    statements: Vec<String>,
    cancel: CancellationToken,
) -> Result<()> {
    let connection = cancel.run_until_cancelled(address.connect(Access::Create)).await;
    let mut connection = connection.ok_or_else(Error::cancelled)??;
    let run = async {
        if address.dialect.syntax == Syntax::MySql {
            connection.run("SET autocommit = 1").await?;
        }
        for statement in &statements {
            connection.run(statement).await?;
            if address.dialect.place == Place::Source {
                connection.control(Control::Commit).await?;
            }
        }
        Ok(())
    };
    let result = cancel.run_until_cancelled(run).await;
    connection.close().await;
    result.ok_or_else(Error::cancelled)?
}
