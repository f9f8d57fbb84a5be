//! A file as the origin of a transformation's steps.

use std::sync::Arc;

use async_trait::async_trait;

use super::Project;
use super::assembly::Assembly;
use super::document::Document;
use super::hops::Graph;
use super::scope::Scope;

use super::walk::Walk;
use super::xml::is_unsupported;
use crate::definition::{Declaration, Expanded, Origin, Parameters, Transformation};
use crate::error::{Error, Result};
use crate::runtime::Diagram;
use crate::step::Purpose;

/// One of Kettle's or Hop's files that has been read.
#[derive(Clone)]
pub(crate) struct File {
    pub(super) project: Arc<Project>,
    pub(super) document: Arc<Document>,
}

impl File {
    pub fn transformation(self) -> Transformation {
        let mut transformation = Transformation::new(self.document.name());
        transformation.file = self.document.path.canonicalize().ok();
        transformation.origin = Some(Arc::new(self));
        transformation
    }

    pub(super) fn mistake(&self, message: impl std::fmt::Display) -> Error {
        Error::invalid(message).at(self.document.location(&self.document.root))
    }

    pub fn is_job(&self) -> bool {
        self.document.is_job()
    }

    /// With the values that it has been given.
    pub(super) fn scope(&self, given: &Parameters) -> Result<Scope> {
        Scope::root(&self.project, &self.document, &given.given_vars, &given.given_params)
    }
}

impl Assembly {
    /// Lowers a whole transformation. Returns the port that its last step's rows leave by.
    pub async fn lower(&mut self, scope: &Scope, wanted: Option<&str>) -> Result<Option<String>> {
        let mut walk = Walk::new(self, scope, String::new())?;
        walk.lower(self, wanted).await?;
        Ok(walk.outputs.pop().and_then(|(.., mut stream)| stream.ports.pop()))
    }

    fn has_to_set_up(&self) -> bool {
        let is_due = |name: &str| !self.transformation.have_set_up.iter().any(|it| **it == *name);
        self.parts.iter().any(|part| {
            part.declaration.as_ref().is_some_and(Declaration::sets_up) && is_due(&part.name)
        })
    }

    /// Runs the SQL that comes before a run, unless something is wrong that it could not mend.
    /// Returns the steps that have done so. What has been lowered may not hold afterwards.
    async fn set_up(mut self, declared: &Transformation, scope: &Scope) -> Result<Vec<Arc<str>>> {
        let mut offline = Self::new(declared, scope, Purpose::OfflineCheck);
        offline.lower(scope, None).await?;
        let is_final = |it: &Error| it.is_unknown() || is_unsupported(it);
        Error::all(offline.problems)?;
        Error::all(self.problems.drain(..).filter(is_final))?;
        let mut transformation = self.into_transformation(None);
        transformation.set_up().await.map(|()| transformation.have_set_up)
    }
}

#[async_trait]
impl Origin for File {
    async fn expand(
        &self,
        declared: &Transformation,
        purpose: Purpose,
        wanted: Option<&str>,
    ) -> Result<Expanded> {
        let scope = self.scope(&declared.parameters)?;

        let mut assembly = Assembly::new(declared, &scope, purpose);
        let mut last = assembly.lower(&scope, wanted).await?;
        // With checkpoints, such a step is refused later.
        while purpose == Purpose::Run
            && declared.settings.checkpoints.is_none()
            && assembly.has_to_set_up()
        {
            let have_set_up = assembly.set_up(declared, &scope).await?;
            assembly = Assembly::new(declared, &scope, purpose);
            assembly.transformation.have_set_up = have_set_up;
            last = assembly.lower(&scope, wanted).await?;
        }

        Error::all(assembly.problems.drain(..)).map_err(Error::before_start)?;
        let unchecked = std::mem::take(&mut assembly.unchecked);
        let needs = std::mem::take(&mut assembly.needs);
        Ok(Expanded { transformation: assembly.into_transformation(last), unchecked, needs })
    }

    fn diagram(&self) -> Result<Diagram> {
        Graph::new(&self.document).map(|graph| graph.diagram())
    }
}
