// Written by tools/make_function_constants.py. Each polynomial starts with its error bound.
#pragma once

#include "arith/functions/polynomial.h"
#include "arith/functions/wide.h"

// clang-format off
namespace sb {

constexpr Pair<double> kLn2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
constexpr Pair<double> kLog2E = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};
constexpr Pair<double> kLn10 = {0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53};
constexpr Pair<double> kLog10Of2 = {0x1.34413509f79ffp-2, -0x1.9dc1da994fd21p-59};
constexpr Pair<double> kPi = {0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53};
constexpr Pair<double> kAtanOfHalf = {0x1.dac670561bb4fp-2, 0x1.a2b7f222f65e2p-56};

constexpr double kPiThirdPart = -0x1.f1976b7ed8fbcp-109;
constexpr double kInversePi = 0x1.45f306dc9c883p-2;
constexpr double kLog10E = 0x1.bcb7b1526e50ep-2;
constexpr double kRootOfTwo = 0x1.6a09e667f3bcdp+0;
constexpr double kCubeRootOfTwo = 0x1.428a2f98d728bp+0;
constexpr double kRoughErfLimit = 0x1p+2;
constexpr double kRoughErfcLimit = 0x1.48p+3;
constexpr double kErfcSpacing = 0x1p-7;

// (e^r - 1) / r, to 2^-43.2
constexpr RoughPolynomial<9> kRoughExpm1 = {
    0x1.bp-44,
    {0x1.0000000000006p+0, 0x1.fffffffff71b2p-2, 0x1.5555555550d7ap-3, 0x1.555555742d4c2p-5,
     0x1.11111123c1a3cp-7, 0x1.6c164de980348p-10, 0x1.a01994be8ef72p-13, 0x1.a15a5e2fc6222p-16,
     0x1.72e1132b8844cp-19}};

// (e^r - 1) / r, to 2^-77.9
constexpr FinePolynomial<15, 7> kFineExpm1 = {
    0x1.1p-78,
    {0x1p+0, 0x1p-1, 0x1.5555555555555p-3, 0x1.5555555555555p-5, 0x1.1111111111111p-7,
     0x1.6c16c16c16c19p-10, 0x1.a01a01a01a01cp-13, 0x1.a01a01a018be6p-16, 0x1.71de3a556b942p-19,
     0x1.27e4fb7df61e9p-22, 0x1.ae64568710e29p-26, 0x1.1eed6c028f7a9p-29, 0x1.61243b2db7794p-33,
     0x1.94596661cb7c3p-37, 0x1.af421aa766c46p-41},
    {-0x1.274d500b6fbbfp-88, 0x1.3216bd0b3976cp-76, 0x1.55555eef6e5abp-57, 0x1.549b8d2bd3729p-59,
     0x1.0f6d7448bc1d4p-63, -0x1.a548d478d5706p-65, -0x1.27190a540b853p-67}};

// 2 atanh(s) / s, in s^2, to 2^-45.0
constexpr RoughPolynomial<6> kRoughAtanh = {
    0x1.fp-46,
    {0x1.fffffffffff1p+0, 0x1.5555555672b52p-1, 0x1.99999628f2f9bp-2, 0x1.249439482be2bp-2,
     0x1.c62092d0e023p-3, 0x1.9197d4d3d419ap-3}};

// 2 atanh(s) / s, in s^2, to 2^-86.5
constexpr FinePolynomial<12, 6> kFineAtanh = {
    0x1.6p-87,
    {0x1p+1, 0x1.5555555555555p-1, 0x1.999999999999ap-2, 0x1.2492492492493p-2,
     0x1.c71c71c71c4e7p-3, 0x1.745d1745ec118p-3, 0x1.3b13b12e628a3p-3, 0x1.1111150be2e11p-3,
     0x1.e1e0386c7f6a4p-4, 0x1.af62ea8d03a23p-4, 0x1.8106b7104c752p-4, 0x1.a3c9c53ef2f9bp-4},
    {-0x1.7c7fb92194062p-88, 0x1.555571b2bb321p-55, -0x1.9affe4139de65p-56,
     0x1.34f8dc2d283d3p-57, -0x1.18a3fd49ecc81p-58, 0x1.14d424f1e0bf9p-57}};

// sin(r) / r, in r^2, to 2^-43.5
constexpr RoughPolynomial<7> kRoughSine = {
    0x1.7p-44,
    {0x1.ffffffffffe38p-1, -0x1.5555555543a9p-3, 0x1.11111109e7a79p-7, -0x1.a019fd453d79ep-13,
     0x1.71dcf74d30e8dp-19, -0x1.ae041e1d8d0e9p-26, 0x1.52e245630c6aap-33}};

// sin(r) / r, in r^2, to 2^-76.4
constexpr FinePolynomial<11, 6> kFineSine = {
    0x1.8p-77,
    {0x1p+0, -0x1.5555555555555p-3, 0x1.1111111111111p-7, -0x1.a01a01a01a01ap-13,
     0x1.71de3a556c717p-19, -0x1.ae64567f5299fp-26, 0x1.6124613985bdcp-33,
     -0x1.ae7f3db0a1dc9p-41, 0x1.952c1858c2938p-49, -0x1.2f2d161ccf753p-57, 0x1.67ec5b2dc5c7ep-66},
    {-0x1.d18a7e0e66054p-82, -0x1.5554fc3b01925p-57, 0x1.0fa83dd31bbd1p-63,
     0x1.0ff0d61f07f12p-68, -0x1.289b993b8fb3p-73, -0x1.6b4315aec8bffp-81}};

// r / tan(r), in r^2, to 2^-45.1
constexpr RoughPolynomial<8> kRoughCotangent = {
    0x1.dp-46,
    {0x1.0000000000055p+0, -0x1.555555556685ap-2, -0x1.6c16c147c7f71p-6, -0x1.1566ba5521c03p-9,
     -0x1.bbd1bcd6814e5p-13, -0x1.6744fdbf1833bp-16, -0x1.1967cf87d9e71p-19,
     -0x1.305c93b009281p-22}};

// r / tan(r), in r^2, to 2^-71.0
constexpr FinePolynomial<13, 5> kFineCotangent = {
    0x1.fp-72,
    {0x1p+0, -0x1.5555555555555p-2, -0x1.6c16c16c16c17p-6, -0x1.1566abc011512p-9,
     -0x1.bbd7793355014p-13, -0x1.66a8f2bd5dc6ep-16, -0x1.22805dd8b7c4ap-19,
     -0x1.d6db0a27de631p-23, -0x1.7da84c9ddfac1p-26, -0x1.351ca4bb45d0fp-29,
     -0x1.faf8050161a2p-33, -0x1.6dac2ef8c68cep-36, -0x1.f40e4a868dab6p-39},
    {-0x1.9479dcb4580d6p-76, -0x1.551f764979fefp-56, -0x1.af11cc0c57b5p-63,
     -0x1.7528cae1b244cp-63, 0x1.945ae6ae82e25p-68}};

// atan(t) / t, in t^2, to 2^-45.1
constexpr RoughPolynomial<7> kRoughAtan = {
    0x1.dp-46,
    {0x1.fffffffffff1ep-1, -0x1.55555554a838p-2, 0x1.9999983dff439p-3, -0x1.2491c5fad39c5p-3,
     0x1.c6ed1f4d4d923p-4, -0x1.6ff25d64559a3p-4, 0x1.05b52f73a3f65p-4}};

// atan(t) / t, in t^2, to 2^-74.8
constexpr FinePolynomial<12, 5> kFineAtan = {
    0x1.3p-75,
    {0x1p+0, -0x1.5555555555555p-2, 0x1.9999999999998p-3, -0x1.24924924922c6p-3,
     0x1.c71c71c6f9adbp-4, -0x1.745d173968e1bp-4, 0x1.3b13ae6b465cp-4, -0x1.1110a57381ab6p-4,
     0x1.e1cc55f9f5475p-5, -0x1.adb9460e887abp-5, 0x1.7663f2fb205a7p-5, -0x1.fc2fa5e40efaep-6},
    {-0x1.d4dca379d9ff3p-77, -0x1.544d5e072efcbp-56, 0x1.fc0ae289ebd66p-60,
     -0x1.c65da139129e4p-60, 0x1.dcd51647f3cap-58}};

// asin(t) / t, in t^2, to 2^-43.8
constexpr RoughPolynomial<10> kRoughAsin = {
    0x1.2p-44,
    {0x1.ffffffffffe18p-1, 0x1.55555556cdab9p-3, 0x1.333331b4db5eap-4, 0x1.6db7719191ce2p-5,
     0x1.f1a951e55e70fp-6, 0x1.703b0b021d48cp-6, 0x1.0d9f69357e24cp-6, 0x1.326ed59e4afd4p-6,
     -0x1.888b3e26ed68bp-9, 0x1.06b28cc99deccp-5}};

// asin(t) / t, in t^2, to 2^-71.7
constexpr FinePolynomial<18, 7> kFineAsin = {
    0x1.4p-72,
    {0x1p+0, 0x1.5555555555555p-3, 0x1.3333333333332p-4, 0x1.6db6db6db6f67p-5,
     0x1.f1c71c71b44d2p-6, 0x1.6e8ba2ecb49ffp-6, 0x1.1c4ec45df68b2p-6, 0x1.c999b5578d6cfp-7,
     0x1.7a8593a70896ap-7, 0x1.3ff852af03abfp-7, 0x1.11eba1642853fp-7, 0x1.ee7f5897e58a8p-8,
     0x1.5014db93aacecp-8, 0x1.7247679423addp-7, -0x1.8578e932f2fd3p-7, 0x1.4fb24e23559fep-5,
     -0x1.717c2c5252618p-5, 0x1.3ae65d727e4cp-5},
    {-0x1.37e195bd80788p-76, 0x1.56dd44193ee6fp-57, -0x1.3e24750dcfec2p-60,
     0x1.28f5df983e602p-60, 0x1.017787168bc21p-60, 0x1.2a519b3f7ce68p-60, 0x1.27746ba75c3ap-62}};

// atan(t) / t, in t^2 up to tan(pi / 8)^2, to 2^-45.0
constexpr RoughPolynomial<9> kRoughLongAtan = {
    0x1.fp-46,
    {0x1.fffffffffff17p-1, -0x1.55555554e8f3ep-2, 0x1.99999914915cap-3, -0x1.2492299b7568dp-3,
     0x1.c714eb0b76383p-4, -0x1.73dae9c65907dp-4, 0x1.35d68206f8062p-4, -0x1.e171769c0c038p-5,
     0x1.f6f66d951b10ap-6}};

// 2 atanh(s) / (s ln 10), in s^2, to 2^-73.7
constexpr FinePolynomial<10, 4> kFineLog10 = {
    0x1.4p-74,
    {0x1.bcb7b1526e50ep-1, 0x1.287a7636f435fp-2, 0x1.63c62775250ccp-3, 0x1.fc3fa61512f08p-4,
     0x1.8b4df2f1b89e2p-4, 0x1.436e5382a6dedp-4, 0x1.11abca4e12337p-4, 0x1.da7cab33c373p-5,
     0x1.9f177e1a62996p-5, 0x1.ac7cf30635802p-5},
    {0x1.953525de0e953p-56, -0x1.9163ce1b533f8p-57, -0x1.9df1b6d7686d1p-62,
     -0x1.b8cff8f868d7ap-58}};

// (1 + f)^(-1/3), to 2^-17.0
constexpr RoughPolynomial<6> kRoughInverseCbrt = {
    0x1p-17,
    {0x1.00003d953cda7p+0, -0x1.5541caab94943p-2, 0x1.c5e1f0a3738c3p-3, -0x1.683de91921df7p-3,
     0x1.4822034766cf3p-3, -0x1.b7eaa9a435d6p-4}};

// erf(x) / x, in x^2 - 8, to 2^-38.0
constexpr RoughPolynomial<22> kRoughErf = {
    0x1.fp-39,
    {0x1.6a040781a7b93p-2, -0x1.69a0ccda54ebp-6, 0x1.0dabaf00335a8p-9, -0x1.b92e95b1dbde1p-13,
     0x1.717efe4bdb51ap-16, -0x1.3215da4dbe7fp-19, 0x1.ea97b8b023d5bp-23, -0x1.76e83ebf92ec5p-26,
     0x1.0ed6ed17cecdfp-29, -0x1.7036ee74abbd7p-33, 0x1.d614c3ae5d952p-37,
     -0x1.19f278d228511p-40, 0x1.3ecee816d1155p-44, -0x1.5291244c4f336p-48,
     0x1.4d883b405ce8cp-52, -0x1.3d19cf9d714f6p-56, 0x1.39b6c9a411acbp-60,
     -0x1.0958b34b5e98ep-64, 0x1.04abbb495ab2p-69, -0x1.a77aba462325dp-74, 0x1.bcc815ff99fc8p-77,
     -0x1.33fa49e9ee9b1p-81}};

// The integral of s^0 e^(-2 t s) from 0 to 1, in t, to 2^-39.0
constexpr RoughPolynomial<6> kRoughMoment0 = {
    0x1.fp-40,
    {0x1.0000000001cc4p+0, -0x1.000000000192cp+0, 0x1.555554b79fb9ep-1, -0x1.555554daac275p-2,
     0x1.112113ee3e91fp-3, -0x1.6c296f5f12accp-5}};

// The integral of s^2 e^(-2 t s) from 0 to 1, in t, to 2^-23.2
constexpr RoughPolynomial<4> kRoughMoment2 = {
    0x1.bp-24,
    {0x1.555553479951dp-2, -0x1.fffffe33ffd2bp-2, 0x1.99c1a14ad6174p-2, -0x1.c73f7842d0ff5p-3}};

// The integral of s^4 e^(-2 t s) from 0 to 1, in t, to 2^-3.8
constexpr RoughPolynomial<1> kRoughMoment4 = {
    0x1.3p-4,
    {0x1.9a11b57804959p-3}};

SB_INLINE Wide wide_ln2() {
  return {
      {0xb17217f7d1cf79ab, 0xc9e3b39803f2f6af, 0x40f343267298b62d, 0x8a0d175b8baafa2c},
      0, false};
}

SB_INLINE Wide wide_log10_e() {
  return {
      {0xde5bd8a937287195, 0x355baaafad33dc32, 0x3ee3460245c9a202, 0x3a3f2d44f78ea53c},
      -1, false};
}

SB_INLINE Wide wide_pi() {
  return {
      {0xc90fdaa22168c234, 0xc4c6628b80dc1cd1, 0x29024e088a67cc74, 0x020bbea63b139b22},
      2, false};
}

SB_INLINE Wide wide_inverse_root_pi() {
  return {
      {0x906eba8214db688d, 0x71d48a7f6bfec344, 0x1409a0ebac3e7517, 0x39a15830cce620b1},
      0, false};
}

// 1 / pi, after some zeros. From x = 1 up, 2 x / pi is over 2^-74 from an integer.
constexpr int kInversePiPadding = 192;
constexpr u64 kInversePiWords[] =
    {0x0000000000000000, 0x0000000000000000, 0x0000000000000000, 0x517cc1b727220a94,
     0xfe13abe8fa9a6ee0, 0x6db14acc9e21c820, 0xff28b1d5ef5de2b0, 0xdb92371d2126e970,
     0x0324977504e8c90e, 0x7f0ef58e5894d39f, 0x74411afa975da242, 0x74ce38135a2fbf20,
     0x9cc8eb1cc1a99cfa, 0x4e422fc5defc941d, 0x8ffc4bffef02cc07, 0xf79788c5ad05368f,
     0xb69b3f6793e584db, 0xa7a31fb34f2ff516, 0xba93dd63f5f2f8bd, 0x9e839cfbc5294975,
     0x35fdafd88fc6ae84, 0x2b0198237e3db5d5, 0xf867de104d7a1b0e, 0xd4f1c8b0af730d84,
     0x32ccc2af8a503420};

}  // namespace sb
