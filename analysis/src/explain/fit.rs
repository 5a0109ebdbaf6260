//! Least squares of `ln(value) = board + one term for each fact`, on the means of a grid's cells.

use nalgebra::{DMatrix, DVector};

use crate::stats::{Difference, Sample, Spread};

/// Below this, a number that should be zero is rounding error.
const ZERO: f64 = 1e-7;
/// Past this ratio to the runs' own variance, the cells' misfit is more than noise.
const MISFIT: f64 = 4.0;

/// The runs of one board with one combination of values.
pub struct Cell {
    /// For each fact, the column of its value.
    pub columns: Vec<usize>,
    pub sample: Sample,
}

pub struct Fit {
    terms: DVector<f64>,
    /// The pseudo-inverse of the normal matrix.
    inverse: DMatrix<f64>,
    /// Projects onto the combinations of terms about which the grid says nothing.
    blind: DMatrix<f64>,
    noise: Spread,
}

impl Fit {
    /// Each board's own level is removed by centring its cells, so a fleet adds no columns.
    pub fn new(boards: &[Vec<Cell>], width: usize) -> Self {
        let mut normal = DMatrix::zeros(width, width);
        let mut moments = DVector::zeros(width);
        let mut total = Spread::default();
        for cells in boards {
            let means = Sample::from_iter(cells.iter().map(|cell| cell.sample.mean()));
            let centre = cells.iter().map(|cell| row(&cell.columns, width)).sum::<DVector<f64>>()
                / means.count();
            for cell in cells {
                let centred = row(&cell.columns, width) - &centre;
                normal.ger(1.0, &centred, &centred, 1.0);
                moments += centred * (cell.sample.mean() - means.mean());
            }
            total = total + means.spread();
        }
        let mut eigen = normal.symmetric_eigen();
        let seen = eigen.eigenvalues.map(|value| value > ZERO);
        eigen.eigenvalues =
            eigen.eigenvalues.zip_map(&seen, |value, seen| if seen { 1.0 / value } else { 0.0 });
        let inverse = eigen.recompose();
        eigen.eigenvalues = seen.map(|seen| f64::from(!seen));
        let terms = &inverse * &moments;
        let misfit = Spread {
            squares: (total.squares - terms.dot(&moments)).max(0.0),
            freedom: total.freedom - seen.iter().filter(|&&seen| seen).count() as f64,
        };
        Self { terms, inverse, blind: eigen.recompose(), noise: noise(misfit, boards) }
    }

    /// The log ratio between two sets of columns, if the grid determines it, and its distribution,
    /// if the grid also shows its noise.
    pub fn contrast(&self, from: &[usize], to: &[usize]) -> Option<(f64, Option<Difference>)> {
        let contrast = row(to, self.terms.len()) - row(from, self.terms.len());
        let mean = contrast.dot(&self.terms);
        let variance = self.noise.variance() * contrast.dot(&(&self.inverse * &contrast));
        let difference = (self.noise.freedom >= 1.0)
            .then(|| Difference::new(mean, variance, self.noise.freedom));
        ((&self.blind * contrast).amax() < ZERO).then_some((mean, difference))
    }

    /// Whether the grid leaves open how a change is shared between these two steps.
    pub fn entangled(&self, one: [usize; 2], other: [usize; 2]) -> bool {
        let across = |row| self.blind[(row, other[1])] - self.blind[(row, other[0])];
        (across(one[1]) - across(one[0])).abs() > ZERO
    }

    /// The sum of the terms of these columns.
    pub fn level(&self, columns: &[usize]) -> f64 {
        columns.iter().map(|&column| self.terms[column]).sum()
    }
}

fn row(columns: &[usize], width: usize) -> DVector<f64> {
    DVector::from_fn(width, |column, _| f64::from(columns.contains(&column)))
}

/// The noise of a cell's mean. Repeated runs add to what the misfit shows, unless it is so large
/// that the effects plainly do not add up.
fn noise(misfit: Spread, boards: &[Vec<Cell>]) -> Spread {
    let samples = || boards.iter().flatten().map(|cell| &cell.sample);
    let mut repeats: Spread = samples().map(Sample::spread).sum();
    repeats.squares *= Sample::from_iter(samples().map(|sample| 1.0 / sample.count())).mean();
    if misfit.freedom >= 1.0 && misfit.variance() > MISFIT * repeats.variance() {
        misfit
    } else {
        misfit + repeats
    }
}
