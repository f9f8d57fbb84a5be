//! Routes that describe themselves, so that the description cannot fall behind.

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::Server;
use super::refusal::Refusal;

pub(super) struct Routes {
    router: Router<Server>,
    paths: Value,
    schemas: SchemaGenerator,
    /// The path and the method of the route that was added last.
    last: (String, String),
}

impl Routes {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|it| it.definitions_path = "/components/schemas".into());
        Self {
            router: Router::new(),
            paths: json!({}),
            schemas: settings.into(),
            last: Default::default(),
        }
    }

    pub fn add<T: 'static>(
        mut self,
        method: Method,
        path: &str,
        summary: &str,
        handler: impl Handler<T, Server>,
    ) -> Self {
        self.last = (path.to_owned(), method.as_str().to_lowercase());
        let filter = MethodFilter::try_from(method).unwrap_or(MethodFilter::GET);
        self.router = self.router.route(path, on(filter, handler));
        let id = json!({ "name": "id", "in": "path", "required": true, "schema": { "type": "integer" } });
        let parameters = Vec::from_iter(path.contains("{id}").then_some(id));
        let refusal = json!({ "description": "A refusal", "content": self.content::<Refusal>() });
        *self.operation() = json!({ "summary": summary, "parameters": parameters, "responses": { "default": refusal } });
        self
    }

    /// The last route's body.
    pub fn takes<T: JsonSchema>(mut self, is_required: bool) -> Self {
        let body = json!({ "required": is_required, "content": self.content::<T>() });
        self.operation()["requestBody"] = body;
        self
    }

    pub fn takes_depth(mut self) -> Self {
        let about = "Whether to add the timeline, the samples, the log and a job's children";
        let details = json!({ "name": "details", "in": "query", "description": about, "schema": { "type": "boolean" } });
        self.operation()["parameters"]
            .as_array_mut()
            .into_iter()
            .for_each(|it| it.push(details.clone()));
        self
    }

    /// What the last route answers with.
    pub fn gives<T: JsonSchema>(mut self, status: u16) -> Self {
        let content = self.content::<T>();
        self.answers(status, content)
    }

    pub fn gives_text(self, media_type: &str) -> Self {
        self.answers(200, json!({ media_type: { "schema": { "type": "string" } } }))
    }

    /// The router, and its OpenAPI description.
    pub fn finish(mut self) -> (Router<Server>, Value) {
        let description = json!({
            "openapi": "3.1.0",
            "info": { "title": "samovar", "version": env!("CARGO_PKG_VERSION") },
            // Relative to the description, since the router may be mounted anywhere.
            "servers": [{ "url": ".." }],
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.schemas.take_definitions(true),
            },
        });
        (self.router, description)
    }

    fn answers(mut self, status: u16, content: Value) -> Self {
        self.operation()["responses"][status.to_string()] =
            json!({ "description": "Done", "content": content });
        self
    }

    fn content<T: JsonSchema>(&mut self) -> Value {
        json!({ "application/json": { "schema": self.schemas.subschema_for::<T>() } })
    }

    fn operation(&mut self) -> &mut Value {
        &mut self.paths[&self.last.0][&self.last.1]
    }
}
