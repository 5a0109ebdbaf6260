//! What a review found on one device.

use super::state::DeviceState;
use super::{boundary::Boundary, incident::Incident, trigger::Trigger};
use warpwatch_protocol::DeviceName;

/// New incidents that began together on one board.
#[derive(Debug, Clone)]
pub(super) struct Detection {
    pub cause: Trigger,
    /// The alert of an incident that began with them, and was found sooner.
    pub related: Option<String>,
    /// Each loss comes with its change in its own unit.
    pub incidents: Vec<(Incident, Option<f64>)>,
    pub boundary: Boundary,
}

#[derive(Debug)]
pub struct Update {
    pub device: DeviceName,
    pub state: DeviceState,
    pub(super) detections: Vec<Detection>,
    pub(super) incidents_changed: bool,
    pub(super) follows_edit: bool,
}

impl Update {
    pub fn unchanged(device: DeviceName, state: DeviceState) -> Self {
        Self {
            device,
            state,
            detections: Vec::new(),
            incidents_changed: false,
            follows_edit: false,
        }
    }

    /// For a device that is back in the fleet, and so in the alerts of its incidents.
    pub fn on_return(device: DeviceName, state: DeviceState) -> Self {
        Self { incidents_changed: true, ..Self::unchanged(device, state) }
    }

    pub fn note_return(&mut self) {
        self.incidents_changed = true;
    }

    /// The ids of the alerts to which its incidents belong, or may return.
    pub fn alerts(&self) -> impl Iterator<Item = &str> {
        let DeviceState { incidents, withdrawn, .. } = &self.state;
        incidents.iter().chain(withdrawn).map(|incident| incident.alert.as_str())
    }

    /// False where it changes no alert.
    pub fn concerns_alerts(&self) -> bool {
        self.incidents_changed || !self.detections.is_empty()
    }
}
