//! The floats of 8 and 16 bits as float32, which holds every one of them exactly.

#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top binade holds the infinities and NaNs.
    Ieee,
    /// Only the code with every bit set is NaN.
    Finite,
    /// NaN takes the place of -0.
    UnsignedZero,
}

/// The little-endian float32 bytes of these stored bytes, or None for a dtype that is left as it is.
pub fn widen(dtype: &str, data: &[u8]) -> Option<Vec<u8>> {
    let (exponent_bits, fraction_bits, bias, specials) = match dtype {
        "BF16" => (8, 7, 127, Specials::Ieee),
        "F16" => (5, 10, 15, Specials::Ieee),
        "F8_E5M2" => (5, 2, 15, Specials::Ieee),
        "F8_E4M3" => (4, 3, 7, Specials::Finite),
        "F8_E5M2FNUZ" => (5, 2, 16, Specials::UnsignedZero),
        "F8_E4M3FNUZ" => (4, 3, 8, Specials::UnsignedZero),
        _ => return None,
    };
    let sign = 1u32 << (exponent_bits + fraction_bits);
    let value = |code: u32| {
        let (exponent, fraction) = ((code % sign) >> fraction_bits, code % (1 << fraction_bits));
        let magnitude = match specials {
            Specials::Ieee if exponent + 1 == 1 << exponent_bits => {
                [f64::NAN, f64::INFINITY][(fraction == 0) as usize]
            }
            Specials::Finite if code % sign == sign - 1 => f64::NAN,
            Specials::UnsignedZero if code == sign => f64::NAN,
            // A subnormal has no leading 1, and the exponent of the lowest normal binade.
            _ if exponent == 0 => f64::from(fraction) * 2f64.powi(1 - bias - fraction_bits),
            _ => {
                f64::from(fraction + (1 << fraction_bits)) * 2f64.powi(exponent as i32 - bias - fraction_bits)
            }
        };
        (if code < sign { magnitude } else { -magnitude }) as f32
    };
    let codes = data.chunks_exact(if sign > 128 { 2 } else { 1 });
    Some(
        codes
            .flat_map(|it| {
                value(it.iter().rev().fold(0, |code, &byte| code << 8 | byte as u32)).to_le_bytes()
            })
            .collect(),
    )
}
