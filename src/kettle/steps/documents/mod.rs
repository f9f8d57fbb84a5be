//! Steps for JSON, XML and spreadsheets.

mod excel_input;
mod excel_output;
mod json_input;
mod json_output;
mod reading;
mod xml_input;
mod xml_output;

use super::StepType;

pub(super) const TYPES: &[StepType] = &[
    json_input::JSON_INPUT,
    json_output::JSON_OUTPUT,
    xml_input::GET_XML_DATA,
    xml_input::XML_INPUT_STREAM,
    xml_output::ADD_XML,
    xml_output::XML_OUTPUT,
    excel_input::EXCEL_INPUT,
    excel_output::EXCEL_OUTPUT,
    excel_output::EXCEL_WRITER,
];
