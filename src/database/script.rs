//! Several statements in one text.

use super::dialect::Syntax;
use super::statement::{Token, tokens};
use super::{Access, Address};
use crate::error::Result;

/// The statements of a script, without the comments and semicolons between them.
pub(crate) fn split(script: &str, syntax: Syntax) -> Vec<&str> {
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

/// Runs statements on a connection of their own and in no transaction, so that each commits.
pub(crate) async fn run_alone(address: &Address, statements: &[String]) -> Result<()> {
    let mut connection = address.connect(Access::Create).await?;
    let run = async {
        if address.dialect.syntax == Syntax::MySql {
            connection.run("SET autocommit = 1").await?;
        }
        for statement in statements {
            connection.run(statement).await?;
        }
        Ok(())
    };
    let result = run.await;
    connection.close().await;
    result
}
