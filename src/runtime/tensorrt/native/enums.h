// The graph's names for the values of TensorRT's enumerations.
#ifndef TVM_TENSORRT_NATIVE_ENUMS_H_
#define TVM_TENSORRT_NATIVE_ENUMS_H_

#include <string>

#include "errors.h"
#include "graph/fields.h"
#include "tensorrt/native/library.h"

namespace tvm_tensorrt::native {

template <typename Enum>
struct Named {
  const char* name;
  Enum value;
};

template <typename Enum, size_t N>
Enum Lookup(const Named<Enum> (&table)[N], const Field& field) {
  const std::string name = field.String();
  for (const auto& entry : table) {
    if (name == entry.name) return entry.value;
  }
  Fail(field.key(), " '", name, "' is unknown");
}

inline constexpr Named<trt::DataType> kDataTypes[] = {
    {"float32", trt::DataType::kFLOAT}, {"float16", trt::DataType::kHALF},
    {"bfloat16", trt::DataType::kBF16}, {"int64", trt::DataType::kINT64},
    {"int32", trt::DataType::kINT32},   {"int8", trt::DataType::kINT8},
    {"uint8", trt::DataType::kUINT8},   {"bool", trt::DataType::kBOOL}};

inline constexpr Named<trt::ActivationType> kActivations[] = {
    {"relu", trt::ActivationType::kRELU},
    {"sigmoid", trt::ActivationType::kSIGMOID},
    {"tanh", trt::ActivationType::kTANH},
    {"leaky_relu", trt::ActivationType::kLEAKY_RELU},
    {"elu", trt::ActivationType::kELU},
    {"selu", trt::ActivationType::kSELU},
    {"softsign", trt::ActivationType::kSOFTSIGN},
    {"softplus", trt::ActivationType::kSOFTPLUS},
    {"clip", trt::ActivationType::kCLIP},
    {"hard_sigmoid", trt::ActivationType::kHARD_SIGMOID},
    {"scaled_tanh", trt::ActivationType::kSCALED_TANH},
    {"thresholded_relu", trt::ActivationType::kTHRESHOLDED_RELU},
    {"gelu_erf", trt::ActivationType::kGELU_ERF},
    {"gelu_tanh", trt::ActivationType::kGELU_TANH}};

inline constexpr Named<trt::CumulativeOperation> kCumulativeOperations[] = {
    {"sum", trt::CumulativeOperation::kSUM}};

inline constexpr Named<trt::ElementWiseOperation> kElementwiseOperations[] = {
    {"sum", trt::ElementWiseOperation::kSUM},
    {"prod", trt::ElementWiseOperation::kPROD},
    {"max", trt::ElementWiseOperation::kMAX},
    {"min", trt::ElementWiseOperation::kMIN},
    {"sub", trt::ElementWiseOperation::kSUB},
    {"div", trt::ElementWiseOperation::kDIV},
    {"pow", trt::ElementWiseOperation::kPOW},
    {"floor_div", trt::ElementWiseOperation::kFLOOR_DIV},
    {"and", trt::ElementWiseOperation::kAND},
    {"or", trt::ElementWiseOperation::kOR},
    {"xor", trt::ElementWiseOperation::kXOR},
    {"equal", trt::ElementWiseOperation::kEQUAL},
    {"greater", trt::ElementWiseOperation::kGREATER},
    {"less", trt::ElementWiseOperation::kLESS}};

inline constexpr Named<trt::FillOperation> kFillOperations[] = {
    {"linspace", trt::FillOperation::kLINSPACE}};

inline constexpr Named<trt::GatherMode> kGatherModes[] = {{"default", trt::GatherMode::kDEFAULT},
                                                          {"element", trt::GatherMode::kELEMENT},
                                                          {"nd", trt::GatherMode::kND}};

inline constexpr Named<trt::InterpolationMode> kInterpolations[] = {
    {"nearest", trt::InterpolationMode::kNEAREST},
    {"linear", trt::InterpolationMode::kLINEAR},
    {"cubic", trt::InterpolationMode::kCUBIC}};

inline constexpr Named<trt::MatrixOperation> kMatrixOperations[] = {
    {"none", trt::MatrixOperation::kNONE},
    {"transpose", trt::MatrixOperation::kTRANSPOSE},
    {"vector", trt::MatrixOperation::kVECTOR}};

inline constexpr Named<trt::PoolingType> kPoolingTypes[] = {
    {"max", trt::PoolingType::kMAX}, {"average", trt::PoolingType::kAVERAGE}};

inline constexpr Named<trt::ReduceOperation> kReduceOperations[] = {
    {"sum", trt::ReduceOperation::kSUM},
    {"prod", trt::ReduceOperation::kPROD},
    {"max", trt::ReduceOperation::kMAX},
    {"min", trt::ReduceOperation::kMIN},
    {"avg", trt::ReduceOperation::kAVG}};

inline constexpr Named<trt::ResizeCoordinateTransformation> kCoordinateTransformations[] = {
    {"align_corners", trt::ResizeCoordinateTransformation::kALIGN_CORNERS},
    {"asymmetric", trt::ResizeCoordinateTransformation::kASYMMETRIC},
    {"half_pixel", trt::ResizeCoordinateTransformation::kHALF_PIXEL}};

inline constexpr Named<trt::ResizeRoundMode> kRoundModes[] = {
    {"half_up", trt::ResizeRoundMode::kHALF_UP},
    {"half_down", trt::ResizeRoundMode::kHALF_DOWN},
    {"floor", trt::ResizeRoundMode::kFLOOR},
    {"ceil", trt::ResizeRoundMode::kCEIL}};

inline constexpr Named<trt::ResizeSelector> kSelectors[] = {
    {"formula", trt::ResizeSelector::kFORMULA}, {"upper", trt::ResizeSelector::kUPPER}};

inline constexpr Named<trt::SampleMode> kSampleModes[] = {
    {"strict_bounds", trt::SampleMode::kSTRICT_BOUNDS},
    {"wrap", trt::SampleMode::kWRAP},
    {"clamp", trt::SampleMode::kCLAMP},
    {"fill", trt::SampleMode::kFILL},
    {"reflect", trt::SampleMode::kREFLECT}};

inline constexpr Named<trt::ScatterMode> kScatterModes[] = {{"element", trt::ScatterMode::kELEMENT},
                                                            {"nd", trt::ScatterMode::kND}};

inline constexpr Named<trt::TopKOperation> kTopKOperations[] = {{"max", trt::TopKOperation::kMAX},
                                                                {"min", trt::TopKOperation::kMIN}};

inline constexpr Named<trt::UnaryOperation> kUnaryOperations[] = {
    {"exp", trt::UnaryOperation::kEXP},     {"log", trt::UnaryOperation::kLOG},
    {"sqrt", trt::UnaryOperation::kSQRT},   {"recip", trt::UnaryOperation::kRECIP},
    {"abs", trt::UnaryOperation::kABS},     {"neg", trt::UnaryOperation::kNEG},
    {"sin", trt::UnaryOperation::kSIN},     {"cos", trt::UnaryOperation::kCOS},
    {"tan", trt::UnaryOperation::kTAN},     {"sinh", trt::UnaryOperation::kSINH},
    {"cosh", trt::UnaryOperation::kCOSH},   {"asin", trt::UnaryOperation::kASIN},
    {"acos", trt::UnaryOperation::kACOS},   {"atan", trt::UnaryOperation::kATAN},
    {"asinh", trt::UnaryOperation::kASINH}, {"acosh", trt::UnaryOperation::kACOSH},
    {"atanh", trt::UnaryOperation::kATANH}, {"ceil", trt::UnaryOperation::kCEIL},
    {"floor", trt::UnaryOperation::kFLOOR}, {"erf", trt::UnaryOperation::kERF},
    {"not", trt::UnaryOperation::kNOT},     {"sign", trt::UnaryOperation::kSIGN},
    {"round", trt::UnaryOperation::kROUND}, {"isinf", trt::UnaryOperation::kISINF},
    {"isnan", trt::UnaryOperation::kISNAN}};

}  // namespace tvm_tensorrt::native

#endif  // TVM_TENSORRT_NATIVE_ENUMS_H_
