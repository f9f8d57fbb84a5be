//! Parameters, variables and the environment.

use samovar::Transformation;

use super::{assert_says, mistake};

fn greeting() -> Transformation {
    let yaml = "
params:
  name: ~
  word: Hello
vars:
  text: ${word}, ${name}
steps:
  - rows:
      - text: ${text}
";
    Transformation::parse(yaml).unwrap()
}

async fn texts(transformation: Transformation) -> Vec<String> {
    transformation.collect().await.unwrap()
}

#[tokio::test]
async fn a_given_value_beats_the_default() {
    let ada = greeting().set_param("name", "Ada");
    assert_eq!(texts(ada.clone()).await, ["Hello, Ada"]);
    assert_eq!(texts(ada.clone().set_param("word", "Hi")).await, ["Hi, Ada"]);
    assert_eq!(texts(ada.set_var("text", "Bye")).await, ["Bye"]);
}

#[tokio::test]
async fn a_given_value_is_not_expanded_again() {
    assert_eq!(texts(greeting().set_param("name", "${word}")).await, ["Hello, ${word}"]);
}

#[tokio::test]
async fn a_required_parameter_is_needed_to_run_but_not_to_check() {
    assert_says(greeting().run().await.unwrap_err(), &["YAML:3", "`name` needs a value"]);
    assert_eq!(greeting().check().await.unwrap(), ["rows"]);
}

#[tokio::test]
async fn an_undeclared_name_is_a_mistake() {
    let given = greeting().set_param("nmae", "Ada").run().await.unwrap_err();
    assert_says(given, &["did you mean `name`?"]);
    let used = mistake("params: { rows: 1 }\nsteps: [generate: '${row}']").await;
    assert_says(used, &["YAML:2", "did you mean `rows`?"]);
}

#[tokio::test]
async fn a_value_in_an_expression_is_never_sql() {
    let yaml = "
params: { who: ~ }
steps:
  - rows: [name: Ada, name: O'Neil]
  - filter: name = ${who}
";
    let named = |who| texts(Transformation::parse(yaml).unwrap().set_param("who", who));
    assert_eq!(named("O'Neil").await, ["O'Neil"]);
    assert!(named("'' or true").await.is_empty());
}

#[tokio::test]
async fn the_environment_is_read_by_name_and_a_dollar_escapes() {
    let yaml = "steps: [rows: [text: '${env.CARGO_PKG_NAME} $${plain}']]";
    assert_eq!(texts(Transformation::parse(yaml).unwrap()).await, ["samovar ${plain}"]);
    let unset = Transformation::parse("steps: [generate: '${env.SAMOVAR_UNSET}']").unwrap();
    assert_says(unset.run().await.unwrap_err(), &["`SAMOVAR_UNSET` is not set"]);
}
